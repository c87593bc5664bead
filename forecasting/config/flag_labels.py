"""Labels that say true or false, which each tool writes in its own case."""

PLAIN_FLAGS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
"""From how pandas and Excel write a flag in a text file, to how it reads from YAML, Parquet or a data frame."""
