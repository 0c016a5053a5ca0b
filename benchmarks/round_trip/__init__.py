"""Prints what `harness.round_trip` finds for each file."""
