"""Frames in, findings out. Start at `engine.pipeline`."""
