"""What the pixel data plainly show wins over the header, and what they leave open is refused."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate
from scipy.ndimage import gaussian_filter

from dicom_node.config import load_config
from dicom_node.process import process
from dicom_node.reading.source import open_source
from dicom_node.results.files import write_objects
from dicom_node.service.intake import examine
from engine.errors import UnreadableError
from harness.findings import FixedEngine, lesion_at
from harness.node import write_config
from harness.xa import (
    ENHANCED_XA,
    edited,
    frames_of,
    groups,
    measurement_groups,
    region_of,
    restated,
    with_raw,
)

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**16)
END = b"\xff\xd9"
CODECS = {
    uid.JPEGLosslessSV1: lambda f, bits: imagecodecs.jpeg8_encode(
        f, lossless=True, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda f, bits: imagecodecs.jpegls_encode(f),
    uid.JPEG2000Lossless: lambda f, bits: imagecodecs.jpeg2k_encode(
        f, codecformat="j2k", bitspersample=bits
    ),
}
LOSSY = {
    uid.JPEGExtended12Bit: lambda f, bits: imagecodecs.jpeg8_encode(f, 98, bitspersample=bits),
}
lossless = st.sampled_from([uid.ExplicitVRLittleEndian, uid.RLELossless, *CODECS])
jpegs = st.sampled_from([*CODECS, *LOSSY])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("wrong") / "run"


def scene(seed, count=3, bits=8):
    """Noisy frames of one slowly moving scene, from near black to near white."""
    rng = np.random.default_rng(seed)
    wide = gaussian_filter(rng.normal(size=(64, 80 + count)), 4)
    wide = 0.05 + 0.9 * (wide - wide.min()) / np.ptp(wide)
    frames = np.stack([wide[:, shift : shift + 80] for shift in range(count)])
    frames += rng.uniform(-0.01, 0.01, frames.shape)
    return np.rint(frames * ((1 << bits) - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def stored(path, frames, syntax=uid.ExplicitVRLittleEndian, bits=8, change=bytes, **attributes):
    """`change` is applied to each compressed frame, and `attributes` replace the true ones."""
    run = pydicom.dcmread(restated(path, frames, bits=bits))
    if syntax == uid.RLELossless:
        run.compress(syntax)
    elif encode := (CODECS | LOSSY).get(syntax):
        run.PixelData = encapsulate([change(encode(frame, bits)) for frame in frames])
        run.file_meta.TransferSyntaxUID = syntax
    run.save_as(path)
    return edited(path, **attributes)


def assert_shows(path, frames, bits=8):
    assert np.abs(frames_of(path) - frames / ((1 << bits) - 1) * 255).mean() < 1


@seeded
@given(seeds, lossless, st.sampled_from([8, 10, 12]), st.integers(12, 15), st.booleans())
def test_an_overlay_among_the_pixels_is_dropped(path, seed, syntax, bits, bit, declared):
    frames = scene(seed, bits=bits)
    marked = frames.astype(np.uint16)
    marked[:, 10 : 12 + seed % 50, 20 : 22 + seed % 37] |= 1 << bit
    # Where the overlay is declared, even a header that counts it among the bits stored will do.
    label = 16 if declared and seed % 2 else bits
    run = pydicom.dcmread(stored(path, marked, syntax, 16, BitsStored=label, HighBit=label - 1))
    if declared:
        run.add_new((0x6000 + 2 * (seed % 16), 0x0102), "US", bit)
    run.save_as(path)
    assert_shows(path, frames, bits)


@seeded
@given(seeds, lossless | jpegs, st.sampled_from([12, 14, 16]), st.sampled_from([8, 10, 11]))
def test_a_picture_deeper_than_its_label_keeps_its_top_bits(path, seed, syntax, bits, label):
    bits = 12 if syntax in LOSSY else bits
    frames = scene(seed, bits=bits)
    allocated = 8 if label == 8 and seed % 2 else 16
    wrong = {"BitsAllocated": allocated, "BitsStored": label, "HighBit": label - 1}
    assert_shows(stored(path, frames, syntax, bits, **wrong), frames, bits)


@seeded
@given(seeds, lossless | jpegs, st.sampled_from([10, 12, 16]), st.sampled_from([8, 16]))
def test_a_picture_of_8_bits_with_a_deeper_label(path, seed, syntax, label, allocated):
    wrong = {"BitsAllocated": allocated, "BitsStored": label, "HighBit": label - 1}
    assert_shows(stored(path, scene(seed), syntax, **wrong), scene(seed))


@seeded
@given(seeds, st.sampled_from([(8, 1), (12, 1), (16, 1), (12, 0), (16, 0)]))
def test_values_that_are_signed_otherwise_than_stated(path, seed, depth_and_flag):
    bits, flag = depth_and_flag
    frames = scene(seed, bits=bits)
    values = frames if flag else (frames.astype(int) - (1 << bits - 1)).astype(np.int16)
    assert_shows(stored(path, values, bits=bits, PixelRepresentation=flag), frames, bits)


def test_a_lossy_overshoot_does_not_wrap_round_or_darken_the_run(path):
    frames = scene(0, bits=10)
    frames[:, 20:40, 20:40] = np.random.default_rng(0).integers(1010, 1040, (20, 20))
    stored(path, frames, uid.JPEGExtended12Bit, 12, BitsStored=10, HighBit=9)
    assert_shows(path, frames.clip(0, 1023), 10)


@seeded
@given(seeds, lossless | jpegs, st.integers(2, 6), st.sampled_from([..., None, 0, 1, 2]))
def test_frames_beyond_the_stated_number_are_read(path, seed, syntax, count, stated):
    assert_shows(
        stored(path, scene(seed, count), syntax, NumberOfFrames=stated), scene(seed, count)
    )


def test_the_node_takes_a_capture_without_a_count_for_the_run_that_it_is(path):
    config = load_config(write_config(path.parent))
    stored(path, scene(0), NumberOfFrames=..., SOPClassUID=uid.SecondaryCaptureImageStorage)
    route, instance = examine(config, path, "PACS", "ANGIONODE")
    assert (route.skip_reason, instance.frames) == (None, 3)


def test_results_name_the_frame_of_a_run_whose_header_has_no_count(path):
    outcome = process(stored(path, scene(0), NumberOfFrames=...), FixedEngine((lesion_at(40, 30),)))
    (report,) = write_objects(outcome, path.parent, {"sr"})
    assert region_of(measurement_groups(pydicom.dcmread(report.path))["Lesion 1"])[2] == 3


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_the_limit_holds_for_frames_that_the_header_does_not_count(path, syntax):
    frames = np.repeat(scene(0, 1)[:, :8, :8], 1001, axis=0)
    with pytest.raises(UnreadableError, match="too long"):
        open_source(stored(path, frames, syntax, NumberOfFrames=...))


@seeded
@given(seeds, st.sampled_from([8, 12]), st.integers(1, 2500), st.booleans(), st.booleans())
def test_bytes_after_the_last_frame_are_ignored(path, seed, bits, words, noise, whole_rows):
    frames = scene(seed, bits=bits)
    size = frames[:, 0].nbytes * (1 + words % 8) if whole_rows else 2 * words
    spare = np.random.default_rng(seed).bytes(size) if noise else bytes(size)
    assert_shows(stored(path, frames, bits=bits, PixelData=frames.tobytes() + spare), frames, bits)


@seeded
@given(seeds, st.sampled_from([8, 12]), st.integers(1, 3), st.integers(1, 30), st.booleans())
def test_too_few_rows_or_columns_are_not_taken_for_spare_bytes(path, seed, bits, count, fewer, up):
    wrong = {"Rows": 64 - fewer} if up else {"Columns": 80 - fewer}
    with pytest.raises(UnreadableError, match="disagree"):
        open_source(stored(path, scene(seed, count + 1, bits), bits=bits, **wrong))


@pytest.mark.parametrize("wrong", [{"Rows": 32}, {"Columns": 40}, {"Rows": 32, "Columns": 40}])
@pytest.mark.parametrize("seed", range(4))
def test_parts_of_a_frame_are_not_taken_for_frames(path, seed, wrong):
    with pytest.raises(UnreadableError, match="disagree"):
        open_source(stored(path, scene(seed), **wrong))


@seeded
@given(seeds, jpegs, st.sampled_from([8, 12]), st.sampled_from([b"", END + b"abc"]))
def test_a_whole_frame_needs_no_end_marker(path, seed, syntax, bits, ending):
    frames = scene(seed, bits=bits)
    stored(path, frames, syntax, bits, lambda frame: frame[: frame.rindex(END)] + ending)
    assert_shows(path, frames, bits)


@seeded
@given(seeds, jpegs, st.integers(12, 600), st.sampled_from([b"", END]))
def test_a_frame_that_lacks_data_is_refused(path, seed, syntax, lost, ending):
    # With its end marker, a JPEG that lacks only a part of its last row or block is let through.
    lost += 100 * (ending == END)
    with pytest.raises(UnreadableError, match=r"cut short|damaged"):
        frames_of(stored(path, scene(seed), syntax, change=lambda frame: frame[:-lost] + ending))


@pytest.mark.parametrize("syntax", [uid.RLELossless, *CODECS])
def test_whole_frames_need_no_delimiter_after_them(path, syntax):
    path.write_bytes(stored(path, scene(0), syntax).read_bytes()[:-8])
    assert_shows(path, scene(0))


@pytest.mark.parametrize("stated", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
@pytest.mark.parametrize("syntax", CODECS)
def test_a_frame_is_decoded_by_its_own_codec(path, syntax, stated):
    path.write_bytes(
        stored(path, scene(0), syntax).read_bytes().replace(*map(str.encode, (syntax, stated)))
    )
    assert_shows(path, scene(0))


@seeded
@given(
    seeds, st.sampled_from([uid.JPEGLosslessSV1, *LOSSY]), st.integers(0, 15), st.integers(1, 255)
)
def test_a_damaged_huffman_table_fails_with_a_plain_reason(path, seed, syntax, place, added):
    def damaged(frame):
        frame = bytearray(frame)
        at = frame.index(b"\xff\xc4") + 5 + place
        frame[at] = (frame[at] + added) % 256
        return bytes(frame)

    analysis = process(stored(path, scene(seed), syntax, change=damaged), FixedEngine()).analysis
    assert (analysis.status, analysis.reason) == ("failed", "unreadable")
    assert "damaged" in analysis.detail


def test_a_huffman_table_that_is_well_formed_but_wrong_is_noticed(path):
    def swapped(frame):
        at = frame.index(b"\xff\xc4") + 21
        return frame[:at] + bytes(4) + frame[at + 4 :]

    with pytest.raises(UnreadableError, match="does not fit its tables"):
        frames_of(stored(path, scene(0), uid.JPEGLosslessSV1, change=swapped))


@seeded
@given(seeds, st.sampled_from([1, -1]), st.booleans(), st.booleans(), st.booleans())
def test_in_enhanced_xa_the_sign_alone_says_which_way_values_run(
    path, seed, sign, monochrome1, inverse, shared
):
    frames = scene(seed)
    properties = groups(FramePixelDataPropertiesSequence={"PixelIntensityRelationshipSign": sign})
    place = "SharedFunctionalGroupsSequence" if shared else "PerFrameFunctionalGroupsSequence"
    stored(
        path,
        frames if sign == 1 else 255 - frames,
        SOPClassUID=ENHANCED_XA,
        PhotometricInterpretation="MONOCHROME1" if monochrome1 else "MONOCHROME2",
        PresentationLUTShape="INVERSE" if inverse else "IDENTITY",
        **{place: [properties] * (1 if shared else len(frames))},
    )
    assert_shows(path, frames)


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("keyword", ["SharedFunctionalGroupsSequence", "VOILUTSequence"])
def test_a_sequence_written_as_text_costs_only_itself(path, keyword, implicit):
    with_raw(stored(path, scene(0)), implicit, **{keyword: ("LO", b"Header cleaner")})
    assert_shows(path, scene(0))
