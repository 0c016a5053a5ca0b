"""Metrics, and the scoring of a bundle through the real engine."""
