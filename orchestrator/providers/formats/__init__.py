"""The three wire formats: encoding a request, and reading a reply, whole or streamed."""
