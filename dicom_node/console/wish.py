"""An edit as a person or a program asks for it."""

from typing import Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from engine.arteries import SEGMENTS
from engine.findings import Box, Point
from engine.findings.review import Action
from engine.measure.reshaping import Part

_FORMS: dict[Action, list[set[str]]] = {
    **{action: [{"lesion"}] for action in ("accept", "reject", "occlusion")},
    **{part: [{"lesion", "line"}] for part in get_args(Part)},
    "site": [{"lesion", "segment"}, {"lesion"}],
    "add": [{"frame", "box"}, {"frame", "line"}],
    "measure": [{"lesion", "frame"}, {"lesion", "frame", "box"}, {"lesion", "frame", "line"}],
    "ruler": [{"frame", "line"}],
    "calibrate": [{"frame", "point", "french"}, {"frame", "line", "length_mm"}],
    "undo": [{"edit"}],
}


class Wish(BaseModel):
    """Points are x and y in the source image's pixels."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    action: Action
    seen: int = Field(ge=0, description="The `revision` of the review as you last saw it.")
    lesion: str | None = Field(None, description="Its id.")
    frame: int | None = Field(None, ge=1, description="Counts from 1.")
    point: Point | None = Field(None, description="On the catheter.")
    line: tuple[Point, Point] | None = Field(None, description="Two clicks, or a drag.")
    box: Box | None = Field(None, description="x0, y0, x1, y1.")
    segment: str | None = Field(None, description='A SYNTAX segment, such as "6".')
    french: float | None = Field(None, ge=3, le=12, description="The catheter's size.")
    length_mm: float | None = Field(None, gt=0, description="The line's true length.")
    edit: int | None = Field(None, description="The id of the edit to undo.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given, forms = set(self.model_dump(exclude_none=True)), _FORMS[self.action]
        if given - {"action", "seen"} not in forms:
            wanted = "; or ".join(", ".join(sorted(form)) for form in forms)
            raise ValueError(f"{self.action} takes {wanted}")
        if self.segment not in (None, *SEGMENTS):
            raise ValueError(f"segment is one of {', '.join(SEGMENTS)}")
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("a box needs x0 < x1 and y0 < y1")
        if self.line and self.line[0] == self.line[1]:
            raise ValueError("a line needs two different points")
        return self

    @property
    def points(self) -> list[Point]:
        corners = (self.box[:2], self.box[2:]) if self.box else ()
        return [*corners, *(self.line or ()), *([self.point] if self.point else [])]
