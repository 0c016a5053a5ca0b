"""How right and how steady the measurement is; docs/evidence.md holds the results."""
