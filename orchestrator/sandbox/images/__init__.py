"""Naming and building the images that sandboxes start from."""
