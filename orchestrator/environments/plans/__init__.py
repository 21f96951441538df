"""What to build, install and run for a repository, from its files and the repairs."""
