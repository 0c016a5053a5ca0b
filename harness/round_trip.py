"""Runs through a real `angionode serve`, with DCMTK as the PACS on both sides.

What comes back is validated by dciodvfy, and compared with what the engine finds in the same file.
"""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from skimage.draw import polygon2mask

from dicom_node.process import process
from dicom_node.results import codes
from dicom_node.results.outcome import Outcome
from engine.findings import Analysis, Outline
from engine.pipeline import Engine
from harness.node import ANGIONODE, CALLER, NodeProcess, settled
from harness.pacs import storescp, storescu
from harness.programs import run
from harness.xa import measurement_groups, named, region_of

PROPOSALS = {pydicom.uid.JPEGBaseline8Bit: "-xy", pydicom.uid.JPEGLosslessSV1: "-xs"}


def round_trip(files: list[Path], folder: Path) -> list[tuple[Analysis, int, list[str]]]:
    """For each file: the engine's analysis, how many objects came back, and what is wrong."""
    with storescp(folder / "pacs") as port:
        peers = [CALLER | {"port": port, "send_results": True, "deliver": "run"}]
        with NodeProcess.configured(folder, ANGIONODE, peers=peers) as node, node.store() as store:
            returned: list[list[Path]] = []
            for path in files:
                before = set((folder / "pacs").iterdir())
                syntax = pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID
                storescu(node.port, PROPOSALS.get(syntax, "-xe"), path)
                settled(store, 300)
                returned.append(sorted(set((folder / "pacs").iterdir()) - before))
    engine = Engine()
    outcomes = [process(path, engine) for path in files]
    return [
        (outcome.analysis, len(paths), _problems(outcome, paths))
        for outcome, paths in zip(outcomes, returned, strict=True)
    ]


def _problems(outcome: Outcome, paths: list[Path]) -> list[str]:
    analysis, source = outcome.analysis, outcome.header
    assert source
    objects = [pydicom.dcmread(path) for path in paths]
    problems = [
        f"dciodvfy: {line}"
        for path in paths
        for line in run("dciodvfy", path, check=False).splitlines()
        if "Error" in line or "Abort" in line
    ]
    if any(result.StudyInstanceUID != source.StudyInstanceUID for result in objects):
        problems.append("an object is in another study")
    reports, segs = ([x for x in objects if x.Modality == kind] for kind in ("SR", "SEG"))
    if (len(reports), len(segs)) != (analysis.status == "analysed", bool(analysis.lesions)):
        return [*problems, f"{len(reports)} reports and {len(segs)} segmentations came back"]
    for report in reports:
        problems += _report_problems(report, analysis, source)
    for seg in segs:
        problems += _mask_problems(seg, analysis, source)
    return problems


def _report_problems(report: Dataset, analysis: Analysis, source: Dataset) -> list[str]:
    assert analysis.key_index is not None
    groups = list(measurement_groups(report).values())
    problems = []
    if {region_of(group)[1:] for group in groups} != {
        (source.SOPInstanceUID, analysis.key_index + 1)
    }:
        problems.append("the report points at another frame")
    of_lesions = [group for group in groups if named(group, codes.CERTAINTY.value)]
    if len(of_lesions) != len(analysis.lesions):
        return [*problems, f"the report has {len(of_lesions)} lesions"]
    scale = analysis.to_mm(1) or 1
    for group, lesion in zip(of_lesions, analysis.lesions, strict=True):
        corners = region_of(group)[0]
        if not np.allclose([*corners.min(0), *corners.max(0)], lesion.box, atol=0.01):
            problems.append("a box differs")
        stated = {
            line.ConceptNameCodeSequence[0].CodeMeaning: line.MeasuredValueSequence[0].NumericValue
            for line in group.ContentSequence
            if line.ValueType == "NUM"
        }
        true = lesion.measurement
        for code, value in (
            (codes.DS, true and true.ds_percent),
            (codes.MLD, true and true.mld_px * scale),
            (codes.REFERENCE_DIAMETER, true and true.reference_px * scale),
            (codes.LESION_LENGTH, true and true.length_px * scale),
        ):
            found = stated.get(code.meaning)
            if (found is None) != (value is None) or (value and abs(found - value) > 0.01):
                problems.append(f"{code.meaning} is {found}, not {value}")
    return problems


def _mask_problems(seg: Dataset, analysis: Analysis, source: Dataset) -> list[str]:
    assert analysis.key_index is not None
    outlines: list[Outline] = []
    for lesion in analysis.lesions:
        outlines += [lesion.region, *([lesion.measurement.lumen] if lesion.measurement else [])]
    masks = []
    for pixels, frame in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        image = frame.DerivationImageSequence[0].SourceImageSequence[0]
        place = image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber")
        if place == (source.SOPInstanceUID, analysis.key_index + 1):
            masks.append(pixels > 0)
    if len(masks) != len(outlines):
        return [f"{len(masks)} masks lie on the key frame, not {len(outlines)}"]
    problems = []
    for mask, outline in zip(masks, outlines, strict=True):
        true = polygon2mask(mask.shape, np.array(outline)[:, ::-1] - 0.5)
        # Rasterisers may differ over a pixel whose centre lies on the outline.
        if (mask ^ true).sum() > max(0.02 * true.sum(), 2):
            problems.append(f"a mask differs in {(mask ^ true).sum()} of {true.sum()} pixels")
    return problems
