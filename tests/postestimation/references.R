# Simulates examples/cohort.csv, and writes R's results on it to references.json. Run from the repository root.
suppressMessages({library(rms); library(emmeans); library(pROC); library(mice); library(ordinal); library(survey)})
set.seed(1)
n <- 600
d <- data.frame(age = round(runif(n, 35, 85)), bmi = round(rnorm(n, 27, 4.5), 1),
                sex = sample(c("female", "male"), n, TRUE), site = sample(12, n, TRUE), weight = round(runif(n, 1, 4), 2))
d$smoking <- ifelse(runif(n) < plogis(1.2 - d$age / 30), "current", sample(c("former", "never"), n, TRUE))
risk <- (d$age - 60) / 22 + ((d$bmi - 25) / 7)^2 + (d$smoking == "former") / 3 +
  (d$smoking == "current") * ifelse(d$sex == "male", 1.3, 0.6) + rlogis(n)
d$disease <- as.integer(risk > 1.6)
d$stage <- c("none", "mild", "severe")[findInterval(risk, c(1.6, 3)) + 1]
write.csv(d, "examples/cohort.csv", row.names = FALSE, quote = FALSE)
d$smoking <- relevel(factor(d$smoking), "never")
d$sex <- factor(d$sex)
d$stage <- ordered(d$stage, c("none", "mild", "severe"))

fit_glm <- function(formula, data = d, link = "logit") {
  # The second fit makes the weights behind vcov those of the optimum.
  first <- glm(formula, binomial(link), data, epsilon = 1e-14, maxit = 100)
  do.call(glm, list(formula, binomial(link), data, start = coef(first), epsilon = 1e-14))
}
to_matrix <- function(x) unname(as.matrix(x))
get_ratios <- function(fit) to_matrix(cbind(exp(cbind(coef(fit), confint.default(fit))), coef(summary(fit))[, 4]))[-1, , drop = FALSE]
get_limits <- function(grid) to_matrix(Filter(is.numeric, as.data.frame(confint(grid, adjust = "none"))))
out <- list()

# The odds-ratio table
main <- fit_glm(disease ~ I(age / 10) + smoking + sex)
crude <- lapply(c("I(age / 10)", "smoking", "sex"), function(term) fit_glm(reformulate(term, "disease")))
out$adjusted <- get_ratios(main)
out$crude <- do.call(rbind, lapply(crude, get_ratios))
out$overall_p <- drop1(main, test = "LRT")[-1, "Pr(>Chi)"]
out$crude_overall_p <- sapply(crude, function(fit) drop1(fit, test = "LRT")[2, "Pr(>Chi)"])

# Contrasts, and margins from each row's counterfactuals
full <- fit_glm(disease ~ age + smoking * sex)
out$covariance <- to_matrix(vcov(full))
within <- contrast(emmeans(full, ~ smoking | sex), "trt.vs.ctrl")
out$within_sex <- get_limits(within)[, -3]
out$interaction_test <- unname(c(summary(multcomp::glht(full, diag(7)[6:7, ]), test = multcomp::Chisqtest())$test[c("SSH", "pvalue")], recursive = TRUE))
get_margins <- function(fit, rows = d) {
  grid <- regrid(ref_grid(fit, at = list(age = sort(unique(d$age)))))
  cells <- grid@grid
  counts <- table(factor(paste(rows$age, rows$sex), unique(paste(cells$age, cells$sex))))[paste(cells$age, cells$sex)]
  contrast(grid, lapply(split(cells$smoking, cells$smoking), function(level) as.vector(counts) * (cells$smoking == level[1]) / nrow(rows)))
}
for (link in c("logit", "probit", "cloglog")) {
  margins <- get_margins(fit_glm(disease ~ age + smoking * sex, link = link))
  out$margins[[link]] <- get_limits(margins)[, -3]
}
margins <- get_margins(full)
out$margins_of_men <- get_limits(get_margins(full, d[d$sex == "male", ]))[, -3]
compare_levels <- function(transform, derivative) {
  p <- predict(margins)
  weights <- cbind(-1, diag(2))
  jacobian <- weights %*% diag(derivative(p))
  cbind(weights %*% transform(p), sqrt(diag(jacobian %*% vcov(margins) %*% t(jacobian))))
}
out$difference <- get_limits(contrast(margins, "trt.vs.ctrl"))[, 1:2]
out$ratio <- compare_levels(log, function(p) 1 / p)
out$odds_ratio <- compare_levels(qlogis, function(p) 1 / (p * (1 - p)))

# An ordinal model and a survey
ordinal <- clm(stage ~ smoking + sex, data = d, control = list(gradTol = 1e-11))
out$ordinal_ratios <- to_matrix(exp(cbind(coef(ordinal), confint.default(ordinal))))[-(1:2), ]
out$ordinal_crude <- with(list(fit = update(ordinal, . ~ smoking)), to_matrix(exp(cbind(coef(fit), confint.default(fit))))[-(1:2), ])
cells <- predict(ordinal, data.frame(smoking = levels(d$smoking), sex = "male"), se.fit = TRUE)
out$ordinal_margins <- cbind(c(t(cells$fit)), c(t(cells$se.fit)))
design <- svydesign(~site, strata = ~sex, weights = ~weight, data = d, nest = TRUE)
survey <- svyglm(disease ~ age + smoking, design, family = quasibinomial, epsilon = 1e-14, maxit = 100)
survey <- update(survey, start = coef(survey))
out$survey_test <- with(regTermTest(survey, ~smoking), c(Ftest, p))
contrast <- svycontrast(survey, c(0, 0, 1, -1))
out$survey_contrast <- c(coef(contrast), SE(contrast), confint(contrast, df = survey$df.residual))

# Curves
distribution <- datadist(d)
options(datadist = "distribution")
curve <- lrm(disease ~ rcs(bmi, 4) + age + smoking, d, eps = 1e-12)
out$nonlinearity <- unname(anova(curve)[" Nonlinear", ])
tests <- anova(lrm(disease ~ rcs(bmi, 4) * sex + age, d, eps = 1e-12))
out$nonlinearity_with_interaction <- unname(tests[grep("Nonlinear \\(Factor", rownames(tests)), ])
ends <- range(d$bmi)
out$curve <- to_matrix(as.data.frame(Predict(curve, bmi = ends, age = 60, smoking = "never", fun = plogis))[c("yhat", "lower", "upper")])
out$curve_ratios <- with(rms::contrast(curve, list(bmi = ends), list(bmi = 25)), to_matrix(exp(cbind(Contrast, Lower, Upper))))

# Validation of a model of the first 300 rows on the others
development <- fit_glm(disease ~ age + bmi + smoking, d[1:300, ])
y <- d$disease[-(1:300)]
logit <- predict(development, d[-(1:300), ])
p <- plogis(logit)
roc <- roc(y, p, quiet = TRUE)
out$delong <- as.numeric(ci.auc(roc, method = "delong"))
out$tied_delong <- as.numeric(ci.auc(roc(d$disease, fitted(crude[[2]]), quiet = TRUE), method = "delong"))
out$rates <- unlist(coords(roc, 0.5, ret = c("sensitivity", "specificity", "ppv", "npv")), use.names = FALSE)
out$ks <- unname(suppressWarnings(ks.test(p[y == 1], p[y == 0]))$statistic)
out$calibration <- unname(c(coef(glm(y ~ offset(logit), binomial, epsilon = 1e-14)), coef(glm(y ~ logit, binomial, epsilon = 1e-14))[2]))
knots <- quantile(logit, c(0.05, 0.35, 0.65, 0.95), type = 1)
smooth <- predict(fit_glm(y ~ rcs(logit, knots), data.frame(y, logit)), data.frame(logit = range(logit)), se.fit = TRUE)
out$calibration_curve <- to_matrix(plogis(smooth$fit + outer(smooth$se.fit, qnorm(c(0.5, 0.025, 0.975)))))
out$net_benefit <- sapply(c(0.1, 0.3, 0.6), function(t) mean((p > t) * ifelse(y == 1, 1, -t / (1 - t))))
p <- fitted(development)
groups <- cut(p, quantile(p, 0:10 / 10), include.lowest = TRUE)
expected <- rowsum(cbind(p, 1 - p), groups)
statistic <- sum((rowsum(cbind(development$y, 1 - development$y), groups) - expected)^2 / expected)
out$hosmer_lemeshow <- c(statistic, 8, pchisq(statistic, 8, lower.tail = FALSE))
out$overall_test <- unlist(anova(update(development, . ~ 1, start = NULL), development, test = "LRT")[2, c(4, 3, 5)], use.names = FALSE)
counts <- aggregate(cbind(events = disease, trials = 1) ~ site + sex, d, sum)
out$dispersion <- with(list(fit = fit_glm(cbind(events, trials - events) ~ sex, counts)), sum(residuals(fit, "pearson")^2) / fit$df.residual)

# The bootstrap, with the rows of each resample
small <- lrm(disease ~ age + bmi + smoking, d[1:120, ], x = TRUE, y = TRUE, eps = 1e-12)
set.seed(2)
out$resamples <- t(replicate(4, sample(120, replace = TRUE))) - 1
set.seed(2)
corrected <- validate(small, B = 4, eps = 1e-12)[, "index.corrected"]
out$bootstrap <- list(gini = corrected[["Dxy"]], brier = corrected[["B"]], calibration_slope = corrected[["Slope"]])

# Pooling: imputation k replaces every fourth age of the first 100 rows by the age k rows later.
fits <- lapply(1:5, function(k) fit_glm(disease ~ age + smoking, transform(d[1:100, ], age = ifelse(1:100 %% 4 == 0, d$age[1:100 + k], age))))
pooled <- pool(as.mira(fits))
out$pooled <- to_matrix(cbind(summary(pooled, conf.int = TRUE)[c("estimate", "std.error", "df", "p.value", "2.5 %", "97.5 %")], pooled$pooled$fmi))

lines <- sprintf('"%s": %s', names(out), sapply(out, jsonlite::toJSON, digits = I(12), auto_unbox = TRUE))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/postestimation/references.json")
