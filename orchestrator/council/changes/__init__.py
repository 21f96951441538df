"""Judging and reviewing a change that no expert made."""
