"""Cells as text, numbers and times."""
