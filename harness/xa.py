"""Small XA files, and readers for the result objects."""

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from dicom_node.reading.source import open_source
from dicom_node.results.instance import item
from dicom_node.results.xa import write_xa

ENHANCED_XA = pydicom.uid.EnhancedXAImageStorage


def textured(count=5, rows=96, columns=120, seed=0):
    """Frames that all differ, smooth enough for lossy codecs, from black to white."""
    y, x = np.mgrid[:rows, :columns]
    waves = [np.sin(x / 9 + index) * np.cos(y / 13 + seed) for index in range(count)]
    noise = np.random.default_rng(seed).integers(-2, 3, (count, rows, columns))
    return np.clip(128 + 130 * np.array(waves) + noise, 0, 255).astype(np.uint8)


def as_bytes(frames):
    return np.rint(np.stack(list(frames)) * 255).astype(np.uint8)


def frames_of(path):
    return as_bytes(open_source(path).run.frames)


def xa_file(path, frames=None, **attributes):
    write_xa(path, textured() if frames is None else frames, **attributes)
    return path


def restated(path, pixels, photometry="MONOCHROME2", bits=8, **attributes):
    """An XA file with any stored values."""
    run = write_xa(path, np.zeros((2, 2, 2), np.uint8))
    run.set_pixel_data(pixels, photometry, bits)
    run.update(attributes)
    run.save_as(path, enforce_file_format=True)
    return path


def edited(path, **attributes):
    """An attribute given as ... is removed."""
    run = pydicom.dcmread(path)
    for keyword, value in attributes.items():
        delattr(run, keyword) if value is ... else setattr(run, keyword, value)
    run.save_as(path)
    return path


def with_raw(path, implicit=False, **attributes):
    """Each attribute is a VR and the bytes to store, however little they fit it."""
    run = pydicom.dcmread(path)
    if implicit:
        run.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        run.save_as(path)
        run = pydicom.dcmread(path)
    for keyword, (vr, value) in attributes.items():
        tag, value = Tag(keyword), value + b" " * (len(value) % 2)
        run[tag] = RawDataElement(tag, vr, len(value), value, 0, implicit, True)
    run.set_original_encoding(implicit, True, run._character_set)
    run.save_as(path)
    return path


def groups(**sequences):
    return item(**{keyword: [item(**values)] for keyword, values in sequences.items()})


def content_items(parent):
    for child in parent.get("ContentSequence", ()):
        yield child
        yield from content_items(child)


def named(parent, code):
    return [c for c in content_items(parent) if c.ConceptNameCodeSequence[0].CodeValue == code]


def measurement_groups(report):
    return {named(group, "112039")[0].TextValue: group for group in named(report, "125007")}


def region_of(group):
    """The points, the instance and the frame number."""
    (region,) = named(group, "111030")
    image = region.ContentSequence[0].ReferencedSOPSequence[0]
    points = np.reshape(region.GraphicData, (-1, 2))
    return points, image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber")
