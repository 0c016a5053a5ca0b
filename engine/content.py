"""Whether a frame shows a filled coronary artery."""

CONTENTS = ("coronary", "no contrast", "balloon", "ventricle", "other")
