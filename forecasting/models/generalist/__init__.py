"""A small network that was trained once, on generated series, and so needs little of the user's data."""
