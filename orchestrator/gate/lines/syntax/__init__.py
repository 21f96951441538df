"""Finding the statements of a source file, and writing it with one of them altered."""
