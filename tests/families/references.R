# Writes references.json for examples/cohort.csv. Run it from the root of the repository.
suppressMessages({library(ordinal); library(sandwich); library(survey); library(jsonlite)})
all_rows <- read.csv("examples/cohort.csv", na.strings = "")
all_rows$stage <- factor(all_rows$stage, c("none", "mild", "severe"), ordered = TRUE)
all_rows$count <- 1 + all_rows$site %% 3
rows <- na.omit(all_rows)
get_se <- function(covariance) unname(sqrt(diag(covariance)))
references <- list()

for (link in c("logit", "probit", "cloglog")) {
  control <- clm.control(gradTol = 1e-10)
  fit <- clm(stage ~ age + smoking, data = rows, link = link, control = control)
  weighted <- clm(stage ~ age + smoking + offset(bmi / 20), data = rows, weights = count, link = link, control = control)
  predicted <- predict(fit, rows[1:3, c("age", "smoking")], interval = TRUE)
  references[[paste0("ordinal ", link)]] <- list(
    coef = unname(coef(fit)), covariance = unname(vcov(fit)), aic = AIC(fit),
    weighted_coef = unname(coef(weighted)), weighted_se = get_se(vcov(weighted)),
    likelihood_ratios = drop1(fit, test = "Chi")$LRT[-1], profile = unname(confint(fit)),
    probability = unname(predicted$fit), low = unname(predicted$lwr), high = unname(predicted$upr))
}

for (link in c("probit", "cloglog")) {
  fit <- glm(disease ~ age + smoking, binomial(link), rows, control = list(epsilon = 1e-15, maxit = 200))
  fit <- update(fit, start = coef(fit))
  predicted <- predict(fit, rows[1:3, ], se.fit = TRUE)
  references[[link]] <- list(
    coef = unname(coef(fit)), se = get_se(vcov(fit)), hc1 = get_se(vcovHC(fit, "HC1")),
    cluster = get_se(vcovCL(fit, ~site, type = "HC0")), profile = unname(suppressMessages(confint(fit))),
    low = unname(family(fit)$linkinv(predicted$fit - qnorm(0.975) * predicted$se.fit)),
    leverage = unname(hatvalues(fit)[1:5]))
}

# One cluster and some other rows lack a predictor. They stay in the design.
all_rows$age[(all_rows$site == 3 & all_rows$sex == "male") | seq_len(nrow(all_rows)) %% 9 == 0] <- NA
designs <- list(
  clusters = svydesign(~site, strata = ~sex, weights = ~weight, nest = TRUE, data = all_rows),
  rows = svydesign(~1, strata = ~sex, weights = ~weight, data = all_rows))
for (name in names(designs)) {
  fit <- svyglm(disease ~ age + smoking, designs[[name]], family = quasibinomial(), epsilon = 1e-15)
  test <- regTermTest(fit, "smoking")
  references[[paste("survey", name)]] <- list(
    coef = unname(coef(fit)), se = get_se(vcov(fit)), p = unname(coef(summary(fit))[, 4]),
    limits = unname(confint(fit)), df = fit$df.residual, smoking_p = drop(test$p))
}
fit <- svyolr(stage ~ age + smoking, subset(designs$clusters, !is.na(age)), control = list(reltol = 1e-15, ndeps = rep(1e-5, 5)))
references[["survey ordinal"]] <- list(coef = unname(coef(fit)), se = get_se(vcov(fit)))
writeLines(toJSON(references, digits = I(10), auto_unbox = TRUE, pretty = TRUE), "tests/families/references.json")
