"""Running tests and linters on trees, to collect the evidence."""
