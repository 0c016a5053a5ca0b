"""A run in time: choosing frames, following the artery through them, and deciding."""
