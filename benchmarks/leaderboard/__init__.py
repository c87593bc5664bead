"""Tasks of fev-bench and GIFT-Eval, scored beside the figures that their leaderboards publish."""
