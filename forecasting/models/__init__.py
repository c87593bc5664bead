"""The model contract, the table of families, and the families."""
