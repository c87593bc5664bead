"""Raw rows to a Panel: read, clean, regular grid, calendar."""
