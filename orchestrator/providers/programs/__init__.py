"""Models on a ChatGPT or Claude plan, called through their maker's own program."""
