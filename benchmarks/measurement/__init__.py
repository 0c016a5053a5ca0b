"""How right and how steady the measurement is; docs/measurement.md holds the results."""
