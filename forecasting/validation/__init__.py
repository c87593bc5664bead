"""The rules that data and forecasts must pass. `services.expectations` runs them."""
