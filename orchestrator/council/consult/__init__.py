"""`consult`: one question to several models, whose answers come back unmerged."""
