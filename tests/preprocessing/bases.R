# Prints bases.csv: rows 1, 7 and 20 of each basis, and its values at two points outside the data.
suppressMessages({library(splines); library(rms)})
i <- 1:150
data <- data.frame(x = (i * 37) %% 151 / 10, tied = pmax(0, (i * 37) %% 151 - 60), few = (i * 5) %% 7)
cases <- list(
  list("ns(x)", 150), list("ns(x, 2)", 150), list("ns(x, df=3)", 150), list("ns(x, df=7)", 150),
  list("ns(x, knots=c(4, 9), Boundary.knots=c(2, 13))", 150), list("ns(x, 4, Boundary.knots=c(2, 13))", 150),
  list("ns(tied, 4)", 150), list("bs(x, df=5, Boundary.knots=c(-5, 120))", 150), list("poly(x, 3)", 150),
  list("rcs(x)", 150), list("rcs(x, 3)", 150), list("rcs(x, 7)", 150), list("rcs(x, 4)", 60),
  list("rcs(x, c(2, 5, 11))", 150), list("rcs(tied, 3)", 150), list("rcs(tied, 5)", 150), list("rcs(few, 5)", 150),
  list("rcs(few, 4)", 150)
)
cat("call,row_count,values\n")
for (case in cases) {
  rows <- data[seq_len(case[[2]]), ]
  call <- str2lang(case[[1]])
  basis <- suppressWarnings(eval(call, rows))
  new <- c(rows[c(1, 7, 20), as.character(call[[2]])], -3, 100)
  values <- if (inherits(basis, "rms")) rcspline.eval(new, attr(basis, "parms"), inclx = TRUE) else predict(basis, new)
  cat(sprintf('"%s",%d,%s\n', case[[1]], case[[2]], paste(sprintf("%.12g", t(values)), collapse = " ")))
}
