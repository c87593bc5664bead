"""One outside system each: sources, the store, Great Expectations, MLflow, webhooks."""
