"""Small programs that run inside a container, each in the language of its toolchain."""
