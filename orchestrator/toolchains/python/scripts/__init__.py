"""Scripts that run in the container, on the project's own Python: 3.8 or later."""
