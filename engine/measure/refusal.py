"""Why a lesion gets no number, in words for a cardiologist."""

NO_VESSEL = "no contrast-filled vessel runs through the middle of the box"
IMAGE_EDGE = "the narrowing reaches the edge of the image"
GAP = "the lumen has a gap or an abrupt end that may be an occlusion"
OVERLAP = "another vessel or a device overlaps the narrowing"
NO_REFERENCE = "no healthy stretch is in view to serve as the reference"
TOO_THIN = "the vessel is too thin to measure at this resolution"
TOO_NOISY = "the vessel is too faint or the image too noisy to find its borders"


class Unmeasurable(Exception):
    """The message is the reason, as the report gives it."""
