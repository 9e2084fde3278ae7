"""Single columns: profiling, type inference and the fitted variable of each type."""
