"""The stop hooks of agents, and the pre-push hook of git."""
