"""Which tests run which lines, from each language's own means of measuring that."""
