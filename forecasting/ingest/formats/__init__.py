"""Files as tables: one module for each format."""
