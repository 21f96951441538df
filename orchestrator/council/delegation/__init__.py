"""One delegation, from its acceptance to its result. `run.py` has the steps."""
