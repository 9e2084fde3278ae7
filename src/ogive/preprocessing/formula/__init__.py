"""Model formulas: the parser, expressions and basis expansions."""
