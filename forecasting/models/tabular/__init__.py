"""Families that learn from a table of features."""
