"""An analysis with what it takes to draw it: its run's header and the frames that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pydicom import Dataset

from dicom_node.reading.views import run_label
from dicom_node.results.canvas import Pixels
from dicom_node.results.picture import draw_picture
from engine.findings import Analysis
from engine.findings.study import Study


@dataclass(frozen=True)
class Outcome:
    analysis: Analysis
    header: Dataset | None = None
    """Absent for pictures and arrays, and where no header could be read."""
    greys: Mapping[int, Pixels] = field(default_factory=dict)
    """As displayed, by index: the key frame (of a skipped run, the middle one), then lesions'."""

    @cached_property
    def page(self) -> Pixels | None:
        """The report picture, unless no frame could be read."""
        if not self.greys:
            return None
        analysis = self.analysis
        parts = [] if self.header is None else [run_label(self.header, analysis.key_index)]
        if analysis.key_index is not None and analysis.extent and analysis.extent.frame_count > 1:
            parts.append(f"Frame {analysis.key_index + 1} of {analysis.extent.frame_count}")
        return draw_picture(self.greys, analysis, "     ".join(parts))


@dataclass(frozen=True)
class StudyOutcome:
    study: Study
    identity: Dataset
    """The header that says who the patient is, for all of the study's objects."""
    outcomes: Mapping[str, Outcome]
    """By their views' ids, the analysed runs whose files are still at hand."""
