"""Families that are fitted to each series."""
