"""Saying whether the gate can judge changes to a project, and if not, why. No patch is involved."""
