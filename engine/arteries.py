"""Naming the artery and the SYNTAX segment that a region lies on."""

SEGMENTS = (
    *("1", "2", "3", "4", "5", "6", "7", "8", "9", "9a", "10", "10a", "11", "12", "12a"),
    *("13", "14", "14a", "15", "16", "16a", "16b", "16c", "12b", "14b"),
)
"""In the order of ARCADE's categories, which is the order of the survey network's channels."""
