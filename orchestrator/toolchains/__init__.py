"""What each language needs: how to find it, install it, test it and read the results."""
