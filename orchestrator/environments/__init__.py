"""From a project's files to an image with its dependencies installed."""
