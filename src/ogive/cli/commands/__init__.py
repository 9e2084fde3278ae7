"""One module for each command. A command's docstring and signature define its help and its flags."""
