"""The side sources: events, overrides and incumbents' forecasts, which are neither target nor covariates."""
