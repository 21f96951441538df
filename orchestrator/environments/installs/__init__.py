"""Running the install of a project's dependencies, and keeping its result."""
