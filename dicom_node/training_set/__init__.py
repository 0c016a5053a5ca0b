"""Reviewed runs as a training set, in COCO's layout and without what identifies a patient."""
