"""What a patch's files are, as their names and content show. Nothing here runs them."""
