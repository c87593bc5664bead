"""Metrics, backtests, the leaderboard, the promotion decision and live accuracy."""
