"""An analysis: the record, with the ways to keep it and look at it."""

import json
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from engine.findings import layout, wording
from engine.findings.record import Record
from engine.findings.shapes import fill


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Record):
    def __repr__(self) -> str:
        return f"<Analysis: {self.summary}>"

    @property
    def summary(self) -> str:
        """The result in one line."""
        return wording.headline(self)

    def to_json(self) -> str:
        """The text of result.json, from which `from_json` gives an equal analysis."""
        return json.dumps(layout.to_dict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads a result.json of this or an earlier release. Raises ValueError for other text."""
        return cls(**vars(layout.from_json(text)))

    def masks(self, part: Literal["region", "lumen"] = "region") -> NDArray[np.bool_]:
        """Lesions by rows by columns, each on its own frame. Unmeasured lumens are empty."""
        if part not in ("region", "lumen"):
            raise ValueError(f'part must be "region" or "lumen", not {part!r}.')
        if self.extent is None:
            raise ValueError("This analysis does not hold its image's size. Analyse the run again.")
        rows, columns = self.extent.rows, self.extent.columns
        masks = np.zeros((len(self.lesions), rows, columns), bool)
        for mask, lesion in zip(masks, self.lesions, strict=True):
            if part == "region":
                mask[:] = fill(lesion.region, rows, columns)
            elif lesion.measurement:
                mask[:] = fill(lesion.measurement.lumen, rows, columns)
        return masks
