"""Executions of every kind: running, finding, showing, steering and removing them."""
