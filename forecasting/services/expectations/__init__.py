"""Great Expectations, and the Data Docs of its results."""
