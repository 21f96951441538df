"""From the evidence to a verdict. Pure: no file, process or container."""
