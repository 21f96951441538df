"""The Docker back end: engines, their containers and their volumes."""
