"""Totals over time, with the quantiles of the total, and the sample paths that they come from."""
