"""The folders in which experts and tests work, and how their changes become a tree."""
