"""The local page on which runs are reviewed. A run is an execution of any kind."""
