"""Choices made from the data before any model is fitted."""
