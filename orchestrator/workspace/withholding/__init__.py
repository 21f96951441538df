"""What of a project stays out of a tree, a container or a model's sight."""
