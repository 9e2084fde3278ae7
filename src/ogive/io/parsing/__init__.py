"""Parsing of strings to numbers and dates."""
