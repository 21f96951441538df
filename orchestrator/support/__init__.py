"""Small helpers that know nothing of the product: text, threads and files."""
