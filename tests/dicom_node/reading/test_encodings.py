"""The same run, however it is encoded, gives the same frames."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_node.reading.header import read_header
from dicom_node.reading.source import open_source
from dicom_node.reading.support import TRANSFER_SYNTAXES
from harness.programs import run
from harness.xa import as_bytes, edited, frames_of, restated, textured, xa_file

LOSSLESS = [
    "dcmconv +ti",
    "dcmconv +tb",
    "dcmconv +td",
    "dcmconv +g -e",
    "dcmconv -F +ti",
    "dcmconv -F +te",
    "dcmconv -F +tb",
    "dcmcrle",
    "dcmcjpeg +e1",
    "dcmcjpeg +el +sv 6",
    "dcmcjpeg +e1 -ot",
    "dcmcjpeg +e1 +fs 1",
    "dcmcjpeg +e1 +fs 1 -ot",
    "dcmcjpls +el",
    "dcmcjpls +el +fs 1 -ot",
]
LOSSY = ["dcmcjpeg +eb +un", "dcmcjpeg +ee +un", "dcmcjpls +en +un"]
JPEG_2000 = {
    uid.JPEG2000Lossless: lambda f: imagecodecs.jpeg2k_encode(f, codecformat="j2k"),
    uid.JPEG2000: lambda f: imagecodecs.jpeg2k_encode(f, codecformat="jp2"),
    **dict.fromkeys(
        (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), imagecodecs.htj2k_encode
    ),
}
# Odd sizes put the start of every other 8-bit frame inside a 16-bit word.
FRAMES = textured(rows=95, columns=121)


def widened(bits):
    return np.rint(FRAMES * (((1 << bits) - 1) / 255)).astype(np.uint16 if bits > 8 else np.uint8)


def converted(path, command):
    run(*command.split(), path, path.with_name("converted"))
    return path.with_name("converted")


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("command", LOSSLESS)
def test_lossless_forms_give_the_same_frames(tmp_path, command, bits):
    plain = restated(tmp_path / "plain", widened(bits), bits=bits)
    assert np.array_equal(frames_of(converted(plain, command)), FRAMES)


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("command", LOSSY)
def test_lossy_forms_give_close_frames(tmp_path, command, bits):
    plain = restated(tmp_path / "plain", widened(bits), bits=bits)
    assert np.abs(frames_of(converted(plain, command)) - FRAMES.astype(int)).mean() < 2


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("syntax", JPEG_2000)
def test_jpeg_2000_in_several_fragments(tmp_path, syntax, bits):
    path = restated(tmp_path / "run", widened(bits), bits=bits)
    dataset = pydicom.dcmread(path)
    dataset.PixelData = encapsulate([JPEG_2000[syntax](f) for f in widened(bits)], 3, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path)
    assert np.array_equal(frames_of(path), FRAMES)


def test_every_syntax_that_is_offered_is_tested_here(tmp_path):
    plain = xa_file(tmp_path / "plain")
    made = {read_header(converted(plain, c)).file_meta.TransferSyntaxUID for c in LOSSLESS + LOSSY}
    assert made | set(JPEG_2000) == set(TRANSFER_SYNTAXES)


@pytest.mark.parametrize("cut", [128, 132])
def test_a_file_without_its_preamble(tmp_path, cut):
    path = converted(xa_file(tmp_path / "run", FRAMES), "dcmcjpeg")
    path.write_bytes(path.read_bytes()[cut:])
    assert np.array_equal(frames_of(path), FRAMES)


def test_a_header_longer_than_the_first_read(tmp_path):
    dataset = pydicom.dcmread(xa_file(tmp_path / "run", FRAMES))
    dataset.private_block(0x0019, "VENDOR", create=True).add_new(1, "OB", bytes(300_000))
    dataset.save_as(tmp_path / "run")
    assert np.array_equal(frames_of(tmp_path / "run"), FRAMES)


@pytest.mark.parametrize(
    ("command", "tolerance"),
    [
        ("dcmconv", 0),
        ("dcmcrle", 0),
        ("dcmcjpeg +e1", 0),
        ("dcmcjpls +il", 0),
        ("dcmcjpls +in", 0),
        ("dcmcjpeg +eb +un", 2),
        ("dcmcjpeg +eb +un +cr +s4", 2),
    ],
)
def test_grey_stored_as_colour(tmp_path, command, tolerance):
    plain = restated(tmp_path / "plain", np.stack([FRAMES] * 3, axis=-1), "RGB")
    assert np.abs(frames_of(converted(plain, command)) - FRAMES.astype(int)).mean() <= tolerance


def test_a_jpeg_in_ycbcr_whose_header_says_rgb(tmp_path):
    plain = restated(tmp_path / "plain", np.stack([FRAMES] * 3, axis=-1), "RGB")
    path = edited(converted(plain, "dcmcjpeg +eb"), PhotometricInterpretation="RGB")
    assert np.abs(frames_of(path) - FRAMES.astype(int)).mean() <= 2


def test_colour_planes_halved_chroma_and_palettes(tmp_path):
    frames = textured()
    ybr = np.stack([frames, *[np.full_like(frames, 128)] * 2], axis=-1)
    planes = restated(tmp_path / "planes", ybr, "YBR_FULL")
    edited(planes, PlanarConfiguration=1, PixelData=np.moveaxis(ybr, 3, 1).tobytes())
    halved = restated(tmp_path / "halved", ybr, "YBR_FULL_422")
    palette = {}
    for colour in ("Red", "Green", "Blue"):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = (
            np.arange(256, dtype="<u2")[::-1] * 257
        ).tobytes()
    indexed = restated(tmp_path / "indexed", 255 - frames, "PALETTE COLOR", **palette)
    for path in (planes, halved, indexed):
        assert np.array_equal(frames_of(path), frames), path.name


@pytest.mark.parametrize("command", ["dcmconv", "dcmconv +td", "dcmcjpeg +fs 8"])
def test_frames_decode_in_any_order_on_many_threads_in_little_memory(tmp_path, command):
    frames = textured(count=300, rows=256, columns=256)
    path = converted(xa_file(tmp_path / "run", frames), command)
    order = np.random.default_rng(0).permutation(300)[:60].tolist()
    tracemalloc.start()
    lazy = open_source(path).run.frames
    with ThreadPoolExecutor(3) as pool:
        same = list(pool.map(lambda i: np.array_equal(as_bytes([lazy[i]])[0], frames[i]), order))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(same)
    assert peak < frames.nbytes / 2
    assert np.array_equal(as_bytes(lazy[-4::2]), frames[-4::2])


def test_vendor_files_decode_as_dcmtk_decodes_them(data, tmp_path):
    for name in ("ge_phantom_calibrated", "rca_ecg", "balloon_biplane_a"):
        run("dcmdjpeg", data / "xa" / f"{name}.dcm", tmp_path / name)
        ours, theirs = frames_of(data / "xa" / f"{name}.dcm"), frames_of(tmp_path / name)
        assert np.abs(ours.astype(np.int16) - theirs).max() <= 1


def test_one_image_in_three_lossy_codecs_agrees(data):
    first, *others = (frames_of(path) for path in (data / "xa").glob("cerebral_*.dcm"))
    assert len(others) == 2
    assert all(np.abs(other - first.astype(int)).mean() < 1 for other in others)
