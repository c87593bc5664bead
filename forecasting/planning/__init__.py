"""What planners decide with: hierarchies, totals, scenarios, overrides and explanations, as pure functions."""
