"""The commands, each a function whose docstring is its help."""
