"""Sending requests through the makers' SDKs. Importing one of them takes about a second."""
