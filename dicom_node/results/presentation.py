"""A Grayscale Softcopy Presentation State that draws the findings on their frames of the run."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset, uid

from dicom_node.reading.header import functional_group, number, numbers
from dicom_node.reading.shutters import stated_shutter
from dicom_node.results.captures import aspect_ratio
from dicom_node.results.instance import Subject, item, new_instance
from engine.findings import Point, wording
from engine.findings.shapes import box_outline, closed

LAYER = "QCA"


def can_present(header: Dataset) -> bool:
    """The standard allows this kind of state on monochrome images only."""
    return header.get("PhotometricInterpretation") in ("MONOCHROME1", "MONOCHROME2")


def presentation_state(subject: Subject) -> Dataset:
    header = subject.header
    state = new_instance(
        subject, "presentation", uid.GrayscaleSoftcopyPresentationStateStorage, "PR"
    )
    state.BodyPartExamined = "HEART"
    state.ContentLabel, state.ContentCreatorName = LAYER, None
    state.ContentDescription = "Lesions: unverified research result"
    state.PresentationCreationDate = state.SeriesDate
    state.PresentationCreationTime = state.SeriesTime
    state.ReferencedSeriesSequence = [
        item(
            SeriesInstanceUID=header.SeriesInstanceUID,
            ReferencedImageSequence=[subject.image_reference()],
        )
    ]
    state.DisplayedAreaSelectionSequence = [
        item(
            DisplayedAreaTopLeftHandCorner=[1, 1],
            DisplayedAreaBottomRightHandCorner=[header.Columns, header.Rows],
            PresentationSizeMode="SCALE TO FIT",
            PresentationPixelAspectRatio=aspect_ratio(header),
        )
    ]
    _keep_the_look(state, header)
    state.GraphicLayerSequence = [item(GraphicLayer=LAYER, GraphicLayerOrder=1)]
    state.GraphicAnnotationSequence = [
        _annotation(subject, index) for index in subject.analysis.frame_indices
    ] or [_without_lesions(subject)]
    return state


def _keep_the_look(state: Dataset, header: Dataset) -> None:
    """A state replaces the image's own display settings, so they are repeated here."""
    inverse = header.PhotometricInterpretation == "MONOCHROME1"
    inverse |= header.get("PresentationLUTShape") == "INVERSE"
    state.PresentationLUTShape = "INVERSE" if inverse else "IDENTITY"
    slope, intercept = number(header, "RescaleSlope"), number(header, "RescaleIntercept")
    if slope and intercept is not None:
        state.RescaleSlope, state.RescaleIntercept = f"{slope:.8g}", f"{intercept:.8g}"
        state.RescaleType = "US"
    voi = functional_group(header, "FrameVOILUTSequence")
    centre, width = number(voi, "WindowCenter"), number(voi, "WindowWidth")
    if centre is not None and width and width >= 1:
        state.SoftcopyVOILUTSequence = [
            item(WindowCenter=f"{centre:.8g}", WindowWidth=f"{width:.8g}")
        ]
    elif table := _voi_table(voi):
        state.SoftcopyVOILUTSequence = [item(VOILUTSequence=[table])]
    if shutter := stated_shutter(header):
        state.update(shutter)
        state.ShutterPresentationValue = 0


def _voi_table(voi: Dataset) -> Dataset | None:
    """The first, if it is as long as it says."""
    stated = next(iter(voi.get("VOILUTSequence") or ()), None)
    if not isinstance(stated, Dataset) or len(numbers(stated, "LUTDescriptor")) != 3:
        return None
    count, first, bits = map(int, numbers(stated, "LUTDescriptor"))
    data = stated.get("LUTData")
    order = ">u2" if voi.original_encoding[1] is False else "<u2"
    if isinstance(data, bytes):
        values = np.frombuffer(data, np.uint8 if len(data) == count else order)
    else:
        values = np.array(numbers(stated, "LUTData"))
    if len(values) != (count or 1 << 16):
        return None
    table = Dataset()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [count, first, bits])
    table.add_new("LUTData", "OW", values.astype("<u2").tobytes())
    return table


def _annotation(subject: Subject, frame_index: int) -> Dataset:
    analysis = subject.analysis
    graphics, texts = [], [_text(subject.notice, (0, subject.header.Rows * 0.95))]
    for lesion in analysis.lesions:
        if lesion.frame_index != frame_index:
            continue
        graphics.append(_polyline(closed(box_outline(lesion.box))))
        label = wording.no_number(lesion)
        if measurement := lesion.measurement:
            graphics += [_polyline(closed(measurement.lumen)), _polyline(measurement.mld_line)]
            mld = wording.length_text(analysis, measurement.mld_px)
            label = f"DS {measurement.ds_percent:.0f}%, MLD {mld}"
        if lesion.is_persons:
            label += f" ({lesion.verdict} by a person)"
        texts.append(_text(f"{subject.number(lesion)}: {label}", lesion.box[2:]))
    return item(
        ReferencedImageSequence=[subject.image_reference(frame_index)],
        GraphicLayer=LAYER,
        GraphicObjectSequence=graphics,
        TextObjectSequence=texts,
    )


def _without_lesions(subject: Subject) -> Dataset:
    words = f"{wording.headline(subject.analysis)}. {subject.notice}"
    return item(
        ReferencedImageSequence=[subject.image_reference()],
        GraphicLayer=LAYER,
        TextObjectSequence=[_text(words, (0, subject.header.Rows * 0.95))],
    )


def _polyline(points: Sequence[Point]) -> Dataset:
    graphic = item(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(points),
        GraphicData=np.ravel(points).astype(float).tolist(),
        GraphicType="POLYLINE",
    )
    if len(points) > 2:
        graphic.GraphicFilled = "N"
    return graphic


def _text(text: str, anchor: Sequence[float]) -> Dataset:
    return item(
        AnchorPointAnnotationUnits="PIXEL",
        UnformattedTextValue=text,
        AnchorPoint=[float(value) for value in anchor],
        AnchorPointVisibility="N",
    )
