"""A patch as rows to show: parsed, coloured, and marked with its line evidence."""
