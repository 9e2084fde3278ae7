"""The plots. Each function draws on `ax`, or on a new pyplot figure, and returns the axes."""
