"""Databases and caches that tests need. Each runs as a process inside the sandbox."""
