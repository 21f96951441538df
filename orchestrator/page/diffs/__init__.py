"""A patch as rows to show: grouped, coloured, and marked with its line evidence."""
