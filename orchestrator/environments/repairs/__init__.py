"""From the error of a test or an install to its cause, and to what repairs the environment."""
