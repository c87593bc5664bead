"""The one path from a panel to a forecast and its tables, for the steps, the Python API and the registered model."""
