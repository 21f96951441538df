"""Reading how a project tests itself, from its GitHub or GitLab files. They are untrusted."""
