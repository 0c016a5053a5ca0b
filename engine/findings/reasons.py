"""Why a run has no findings, or a lesion no number. The record holds the codes, never the words."""

from typing import Literal

Refusal = Literal[
    "no vessel",
    "image edge",
    "gap",
    "overlap",
    "no reference",
    "too thin",
    "too noisy",
    "inconsistent",
    "catheter",
    "unknown",
]
REFUSALS: dict[Refusal, str] = {
    "no vessel": "no contrast-filled vessel runs through the middle of the box",
    "image edge": "the narrowing reaches the edge of the image",
    "gap": "the lumen has a gap or an abrupt end that may be an occlusion",
    "overlap": "another vessel or a device overlaps the narrowing",
    "no reference": "no healthy stretch is in view to serve as the reference",
    "too thin": "the vessel is too thin to measure at this resolution",
    "too noisy": "the vessel is too faint or the image too noisy to find its borders",
    "inconsistent": "its measurements in neighbouring frames disagree",
    "catheter": "the box lies on the catheter, not on an artery",
    "unknown": "the reason was not kept",
}

Cause = Literal[
    "no contrast",
    "balloon",
    "ventricle",
    "other",
    "blank",
    "too small",
    "own result",
    "not an angiogram",
    "unreadable",
    "bad request",
    "fault",
]
CAUSES: dict[Cause, str] = {
    "no contrast": "No coronary artery filled with contrast medium was seen.",
    "balloon": "The run appears to show a balloon, not a filled coronary artery.",
    "ventricle": "The run appears to show a ventricle or the aorta, not a coronary artery.",
    "other": "The run does not appear to show coronary arteries.",
    "blank": "The frame is blank.",
    "too small": "The image is too small to analyse: under 64 pixels across.",
    "own result": "one of angionode's own results",
    "not an angiogram": "not an X-ray angiogram",
    "unreadable": "the file cannot be read",
    "bad request": "the frame or box is not in the run",
    "fault": "the program failed",
}
