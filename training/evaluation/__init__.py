"""Metrics, and the scoring of a bundle through the real engine."""

RESULT_FILE = "evaluation.json"
PAGE_FILE = "index.html"
FORMAT = 1
"""The version of the result file's layout."""
NO_TEST_SPLIT = (
    "There is no test split, so the validation frames were scored. They flatter a model whose "
    "weights and thresholds were chosen on them."
)
