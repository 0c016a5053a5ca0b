"""A diagram of the coronary arteries with each lesion at its site, as SVG.

It is the usual right-dominant anatomy, and not this patient's.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dicom_node.results.report.content import colour
from dicom_node.results.report.markup import render
from engine.arteries import Artery, artery_of
from engine.findings import Point
from engine.findings.study import Study, StudyLesion

WIDTH, HEIGHT = 400, 262
BADGE_PITCH = 19

# By segment: its width, and a quadratic curve's start, control point and end.
_COURSES: dict[str, tuple[float, Point, Point, Point]] = {
    "1": (8, (128, 40), (72, 38), (50, 78)),
    "2": (7, (50, 78), (28, 118), (42, 160)),
    "3": (6, (42, 160), (56, 202), (104, 196)),
    "4": (3.5, (104, 196), (118, 226), (156, 244)),
    "16": (4, (104, 196), (128, 192), (146, 174)),
    "16a": (2.5, (122, 190), (136, 212), (160, 222)),
    "16b": (2.5, (136, 183), (150, 198), (172, 203)),
    "16c": (2.5, (146, 174), (160, 180), (176, 182)),
    "5": (9, (166, 40), (188, 38), (206, 46)),
    "6": (7.5, (206, 46), (246, 40), (278, 56)),
    "7": (6, (278, 56), (328, 82), (350, 134)),
    "8": (4.5, (350, 134), (374, 192), (358, 244)),
    "9": (3.5, (278, 56), (292, 100), (316, 136)),
    "9a": (2.5, (292, 64), (306, 96), (324, 118)),
    "10": (3, (330, 98), (328, 150), (342, 190)),
    "10a": (2.5, (350, 134), (346, 160), (352, 184)),
    "12": (3.5, (206, 46), (250, 72), (274, 116)),
    "11": (7, (206, 46), (198, 78), (200, 110)),
    "12a": (4, (200, 110), (252, 122), (296, 170)),
    "13": (5.5, (200, 110), (202, 160), (216, 204)),
    "12b": (3, (203, 143), (250, 160), (284, 202)),
    "14": (3, (210, 182), (244, 196), (268, 226)),
    "14a": (2.5, (213, 194), (234, 210), (248, 236)),
    "14b": (2.5, (216, 204), (226, 220), (232, 240)),
    "15": (3, (216, 204), (212, 228), (198, 244)),
}
_ONLY_IF_DISEASED = ("9a", "10a", "12", "14a", "14b", "15", "16b", "16c")
_LABELS: dict[Artery, Point] = {
    "RCA": (72, 112),
    "left main": (164, 15),
    "LAD": (318, 42),
    "circumflex": (128, 112),
}
_INKS = {"seen": "#c98f8f", "not seen": "#e3e6ea", "unknown": "#c3c9d1"}
_UNPLACED = (6, 244)


@dataclass(frozen=True)
class _Badge:
    number: int
    colour: str
    x: float
    y: float


def tree_svg(study: Study) -> str:
    diseased = {segment for lesion in study.lesions for segment in lesion.segments}
    vessels = [
        (_INKS[study.coverage(artery_of(segment))], *course)
        for segment, course in reversed(_COURSES.items())
        if segment in diseased or segment not in _ONLY_IF_DISEASED
    ]
    labels = [(artery, study.coverage(artery), *place) for artery, place in _LABELS.items()]
    return render(
        "tree.svg",
        size=(WIDTH, HEIGHT),
        vessels=vessels,
        labels=labels,
        badges=_badges(study),
        unplaced=any(lesion.site is None for lesion in study.lesions) and _UNPLACED,
    )


def _badges(study: Study) -> list[_Badge]:
    """A lesion whose segment is not known lies beside its artery's name, and not on a vessel."""
    by_site: dict[tuple[object, ...], list[StudyLesion]] = defaultdict(list)
    for lesion in study.lesions:
        by_site[tuple(sorted(lesion.segments)) or (lesion.artery,)].append(lesion)
    badges = []
    for lesions in by_site.values():
        for index, lesion in enumerate(lesions):
            if lesion.segments:
                middle, heading = _place(lesion.segments)
                x, y = middle + heading * BADGE_PITCH * (index - (len(lesions) - 1) / 2)
            elif lesion.artery:
                x, y = _LABELS[lesion.artery]
                beside = (54, -4) if lesion.artery == "left main" else (9, 14)
                x, y = x + beside[0] + index % 3 * BADGE_PITCH, y + beside[1] + index // 3 * 19
            else:
                x, y = (
                    _UNPLACED[0] + 9 + index % 7 * BADGE_PITCH,
                    _UNPLACED[1] + 8 - index // 7 * 34,
                )
            badges.append(_Badge(lesion.number, colour(lesion.lead.lesion), x, y))
    return sorted(badges, key=lambda badge: -badge.number)


def _place(segments: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The middle of one segment, or where two come closest; and the vessel's direction there."""
    t = np.linspace(0, 1, 21)[:, None]
    first, *other = (
        (1 - t) ** 2 * a + 2 * t * (1 - t) * b + t**2 * c
        for a, b, c in (np.array(_COURSES[segment][1:]) for segment in segments)
    )
    at = (
        int(np.linalg.norm(first[:, None] - other[0], axis=2).min(axis=1).argmin()) if other else 11
    )
    heading = np.gradient(first, axis=0)[at]
    return first[at], heading / np.linalg.norm(heading)
