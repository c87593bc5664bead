"""Forecasts for sums of series, whose means add up.

A node is the sum of the series that get a forecast and share the labels of a grouping. The models forecast it as one
more series. The series' means then move toward what their nodes expect, and each node's mean is the sum of theirs.
"""
