import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from dicom_node.reading.source import open_source
from dicom_node.results.instance import item
from harness.xa import edited, frames_of, groups, restated, textured, xa_file

FRAMES = textured()
WORDS = FRAMES.astype(np.uint16)
TWELVE = np.rint(FRAMES * (4095 / 255)).astype(np.uint16)
UNDO_LOG = item(LUTDescriptor=[256, 0, 16], ModalityLUTType="US")
UNDO_LOG.add_new("LUTData", "US", np.exp(np.arange(256) / 24).astype(int).tolist())
SIGN = groups(FramePixelDataPropertiesSequence={"PixelIntensityRelationshipSign": -1})

STORED = {
    "monochrome1": (255 - FRAMES, {"photometry": "MONOCHROME1"}),
    "monochrome1 in 12 bits": (4095 - TWELVE, {"photometry": "MONOCHROME1", "bits": 12}),
    "inverted once, said twice": (
        255 - FRAMES,
        {"photometry": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
    ),
    "negative slope": (255 - FRAMES, {"RescaleSlope": -1, "RescaleIntercept": 255}),
    "negative sign": (255 - FRAMES, {"SharedFunctionalGroupsSequence": [SIGN]}),
    "8 bits in words": (WORDS, {"bits": 8}),
    "8 bits labelled 16": (WORDS, {"bits": 16}),
    "12 bits labelled 16": (TWELVE, {"bits": 16}),
    "inverted from the top": (65535 - TWELVE, {"photometry": "MONOCHROME1", "bits": 16}),
    "signed": (TWELVE.astype(np.int16) - 2048, {"bits": 12}),
    "signed, labelled 16": (TWELVE.astype(np.int16) - 2048, {"bits": 16}),
    "overlay in spare bits": (TWELVE | 0x8000, {"bits": 16, "BitsStored": 12, "HighBit": 11}),
    "in the high bits": (TWELVE << 4, {"bits": 16, "BitsStored": 12}),
    "narrow window": (FRAMES, {"WindowCenter": 100, "WindowWidth": 40}),
    "log": (FRAMES, {"PixelIntensityRelationship": "LOG", "ModalityLUTSequence": [UNDO_LOG]}),
    "lin, yet ready to show": (TWELVE, {"bits": 12, "PixelIntensityRelationship": "LIN"}),
}


@pytest.mark.parametrize("form", STORED)
def test_contrast_is_dark_and_the_range_is_the_same(tmp_path, form):
    pixels, settings = STORED[form]
    assert np.array_equal(frames_of(restated(tmp_path / "run", pixels, **settings)), FRAMES)


def test_raw_linear_values_get_a_display_curve(tmp_path):
    shown = np.full((2, 64, 64), 0.3)
    shown[:, :8], shown[:, 30:34] = 1, 0.2
    raw = np.rint(shown**2.2 * 16383).astype(np.uint16)
    path = restated(tmp_path / "run", raw, bits=14, PixelIntensityRelationship="LIN")
    assert np.allclose(open_source(path).run.frames[0], shown[0], atol=0.005)


@pytest.mark.parametrize(("top", "is_used"), [(4095, True), (1500, False)])
def test_linear_values_follow_their_voi_table_unless_it_clips(tmp_path, top, is_used):
    curve = np.rint(np.sqrt(np.minimum(np.arange(4096) / top, 1)) * 65535).astype("<u2")
    table = item(LUTDescriptor=[4096, 0, 16])
    table.add_new("LUTData", "OW", curve.tobytes())
    attributes = {"PixelIntensityRelationship": "LIN", "VOILUTSequence": [table]}
    frames = frames_of(restated(tmp_path / "run", TWELVE, bits=12, **attributes))
    assert np.abs(frames - (curve[TWELVE] / 257 if is_used else FRAMES)).max() < 0.51


def rectangle(device, left, right, top, bottom):
    return {
        f"{device}Shape": "RECTANGULAR",
        f"{device}LeftVerticalEdge": left,
        f"{device}RightVerticalEdge": right,
        f"{device}UpperHorizontalEdge": top,
        f"{device}LowerHorizontalEdge": bottom,
    }


Y, X = np.mgrid[1:97, 1:121]
INSIDE = (X >= 5) & (X <= 110) & (Y >= 9) & (Y <= 90)
DISC = np.hypot(X - 60, Y - 48) <= 45
CIRCLE = {"CenterOfCircularShutter": [48, 60], "RadiusOfCircularShutter": 45}
EDGES = rectangle("Shutter", 5, 110, 9, 90)


@pytest.mark.parametrize(
    ("attributes", "opening"),
    [
        (EDGES, INSIDE),
        (rectangle("Collimator", 5, 110, 9, 90), INSIDE),
        ({"SharedFunctionalGroupsSequence": [groups(FrameDisplayShutterSequence=EDGES)]}, INSIDE),
        ({"ShutterShape": "CIRCULAR", **CIRCLE}, DISC),
        ({**EDGES, **CIRCLE, "ShutterShape": ["RECTANGULAR", "CIRCULAR"]}, INSIDE & DISC),
        (
            {
                "ShutterShape": "POLYGONAL",
                "VerticesOfThePolygonalShutter": [9, 5, 9, 110, 90, 110, 90, 5],
            },
            INSIDE,
        ),
    ],
)
def test_what_a_shutter_hides_takes_the_frames_usual_grey(tmp_path, attributes, opening):
    frame = frames_of(xa_file(tmp_path / "run", FRAMES * opening, **attributes))[0]
    assert np.array_equal(frame[opening], FRAMES[0][opening])
    assert np.abs(frame[~opening] - np.median(FRAMES[0][opening])).max() <= 1


def test_placeholder_and_incomplete_shutters_hide_nothing(tmp_path):
    path = xa_file(tmp_path / "run", **rectangle("Shutter", 0, 0, 0, 0))
    assert np.array_equal(frames_of(path), FRAMES)
    assert np.array_equal(frames_of(edited(path, ShutterLeftVerticalEdge=...)), FRAMES)


@pytest.mark.parametrize(
    ("kind", "pixels", "mode"),
    [
        *[("png", FRAMES[0], mode) for mode in ("L", "RGB", "RGBA", "LA", "P")],
        *[(kind, WORDS[0] * 257, "I;16") for kind in ("png", "tiff")],
        ("png", TWELVE[0], "I;16"),
        ("tiff", FRAMES[0] / np.float32(255), "F"),
        ("tiff", FRAMES[0] / np.float32(1e6), "F"),
    ],
)
def test_pictures_are_known_by_content_in_any_depth(tmp_path, kind, pixels, mode):
    Image.fromarray(pixels).convert(mode).save(tmp_path / "frame.dcm", kind)
    assert np.array_equal(frames_of(tmp_path / "frame.dcm"), FRAMES[:1])


@pytest.mark.parametrize(("name", "count"), [("a.png", 1), ("a.tif", 3)])
def test_colour_of_16_bits_keeps_its_low_bits(tmp_path, name, count):
    cv2.imwritemulti(tmp_path / name, list(np.stack([TWELVE[:count]] * 3, axis=-1)))
    assert np.array_equal(frames_of(tmp_path / name), FRAMES[:count])


@pytest.mark.parametrize("pixels", [255 - FRAMES[0], 65535 - WORDS[0] * 257])
def test_a_tiff_in_which_zero_is_white(tmp_path, pixels):
    Image.fromarray(pixels).save(path := tmp_path / "a.tif")
    black, white = (struct.pack("<HHII", 262, 3, 1, zero_is_black) for zero_is_black in (1, 0))
    path.write_bytes(path.read_bytes().replace(black, white))
    assert np.array_equal(frames_of(path), FRAMES[:1])


def test_the_pages_of_a_tiff_are_a_run_without_its_preview(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    preview = first.reduce(4)
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    rest.insert(0, preview)
    first.save(tmp_path / "run.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert np.array_equal(frames_of(tmp_path / "run.tif"), FRAMES)


def test_a_photograph_is_turned_as_viewers_show_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FRAMES[0])).save(tmp_path / "a.jpg", quality=98, exif=exif)
    assert np.abs(frames_of(tmp_path / "a.jpg")[0] - FRAMES[0].astype(int)).mean() < 1
