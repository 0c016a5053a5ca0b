"""How and when a run was taken."""

from dataclasses import dataclass
from datetime import datetime

Angles = tuple[float | None, float | None]
"""In degrees: LAO positive and RAO negative, then cranial positive and caudal negative."""


@dataclass(frozen=True)
class View:
    id: str
    """The run's SOP Instance UID."""
    series_number: int | None = None
    instance_number: int | None = None
    plane: str | None = None
    """Of a biplane run: "A" or "B"."""
    started: datetime | None = None
    """By the modality's clock."""
    is_rotational: bool = False
    angles: tuple[Angles, ...] = ()
    """One pair, or one for each frame of a rotational run. None at all where they are not known."""

    @property
    def name(self) -> str:
        """The run's numbers as a PACS lists them, such as "S3 I1"."""
        numbers = ("S", self.series_number), ("I", self.instance_number)
        return " ".join(f"{letter}{value}" for letter, value in numbers if value is not None)

    def projection(self, frame_index: int | None = None) -> str:
        """Such as "RAO 30 CAU 20". A rotational run has angles only at a given frame."""
        index = frame_index if self.is_rotational else 0
        words = []
        if index is not None and index < len(self.angles):
            sides = ("LAO", "RAO"), ("CRA", "CAU")
            for angle, (positive, negative) in zip(self.angles[index], sides, strict=True):
                if angle is not None:
                    words.append(f"{negative if round(angle) < 0 else positive} {abs(angle):.0f}")
        if self.is_rotational and not words:
            words.append("rotational")
        return " ".join([*words, f"plane {self.plane}"] if self.plane else words)

    def label(self, frame_index: int | None = None) -> str:
        return f"{self.name} {self.projection(frame_index)}".strip()
