"""The windows and features that every learned model reads."""
