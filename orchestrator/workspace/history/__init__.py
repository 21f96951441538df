"""The commits of the user's repository, as a model may see them."""
