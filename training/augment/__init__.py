"""Augmentation of batches, on the device that trains."""
