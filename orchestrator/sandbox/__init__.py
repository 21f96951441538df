"""Docker engines, their containers and their images."""
