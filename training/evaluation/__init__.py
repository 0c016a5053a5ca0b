"""Metrics, and the scoring of a bundle through the real engine."""

RESULT_FILE = "evaluation.json"
PAGE_FILE = "index.html"
FORMAT = 1
"""The version of the result file's layout."""
