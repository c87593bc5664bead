"""Forecasts that can only move one way with a covariate, whatever the models.

The response to such a column is taken out of the history. The models forecast what is left and never see the column's
plan. The response to the plan is put in last, and its form leaves it no way but the declared one.

`response_learning` finds the form and what the series share, `responses` applies that to any panel, and `plan_effect`
changes a forecast. The other files are the regression behind them.
"""
