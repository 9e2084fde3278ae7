"""Size limits, which are checked before memory is allocated."""

MAX_COLUMNS = 100_000
MAX_LEVELS = 100_000  # Of one category, or of one interaction.
MAX_CLASSES = 1_000
MAX_TERMS = 2_000_000
MAX_VOCABULARY = 500_000  # Of one text column. The rarest terms are dropped to meet it.
MAX_ROW_BYTES = 1 << 28
MAX_FORMULA_LENGTH = 20_000
MAX_FORMULA_TERMS = 5_000
MAX_NESTING = 30
MAX_DEGREE = 50  # Columns of one polynomial or spline.
