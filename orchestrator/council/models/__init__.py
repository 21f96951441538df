"""Choosing models and paying for them: routing, with what it reads from files and the store."""
