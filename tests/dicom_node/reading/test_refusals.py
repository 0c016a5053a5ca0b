import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.encaps import encapsulate, generate_frames

from dicom_node.reading.source import open_source
from engine.errors import UnreadableError
from harness.programs import run
from harness.xa import edited, frames_of, textured, xa_file

FORMS = ["dcmconv", "dcmconv +ti", "dcmconv +td", "dcmcrle", "dcmcjpeg", "dcmcjpls"]


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    plain = xa_file(folder / "plain", textured(3, 32, 40), spacing_mm=(0.2, 0.2), r_waves=[1])
    for form in FORMS:
        run(*form.split(), plain, folder / form)
    return {form: (folder / form).read_bytes() for form in FORMS}


def saved(folder, content):
    (folder / "run").write_bytes(content)
    return folder / "run"


@pytest.mark.parametrize("form", ["dcmconv", "dcmconv +td", "dcmcjpeg", "dcmcjpls"])
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"Rows": 2049}, "too large"),
        ({"Columns": 65535}, "too large"),
        ({"NumberOfFrames": 1001}, "too long"),
        ({"NumberOfFrames": 4}, "cut short"),
        ({"Rows": 31}, "disagree"),
        ({"Columns": 2048}, "disagree"),
        ({"BitsAllocated": 32}, "not supported"),
        ({"PixelData": ...}, "no pixel data"),
    ],
)
def test_refused_from_the_header(tmp_path, encoded, form, attributes, message):
    with pytest.raises(UnreadableError, match=message):
        open_source(edited(saved(tmp_path, encoded[form]), **attributes))


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_is_refused_on_opening(tmp_path, encoded, form):
    for length in range(0, len(encoded[form]) - 8, 37):
        with pytest.raises(UnreadableError):
            open_source(saved(tmp_path, encoded[form][:length]))


def with_last_frame(folder, content, change):
    dataset = pydicom.dcmread(saved(folder, content))
    *frames, last = generate_frames(dataset.PixelData, number_of_frames=3)
    return edited(folder / "run", PixelData=encapsulate([*frames, change(last)]))


def test_a_later_frame_that_claims_to_be_huge_is_not_decoded(tmp_path, encoded):
    sizes = struct.pack(">HH", 32, 40), struct.pack(">HH", 60000, 60000)
    path = with_last_frame(tmp_path, encoded["dcmcjpeg"], lambda frame: frame.replace(*sizes, 1))
    with pytest.raises(UnreadableError, match="disagree"):
        frames_of(path)


@pytest.mark.parametrize("form", ["dcmcjpeg", "dcmcjpls", "dcmcrle"])
def test_half_a_compressed_frame_is_not_filled_in(tmp_path, encoded, form):
    path = with_last_frame(tmp_path, encoded[form], lambda frame: frame[: len(frame) // 2])
    with pytest.raises(UnreadableError, match=r"cut short|damaged"):
        frames_of(path)


@pytest.mark.parametrize("options", ["+e1", "+eb"])
def test_a_jpeg_closed_early_is_told_from_one_that_ends_in_mid_grey(tmp_path, options):
    frames = textured(3)
    frames[:, -16:] = 128
    run("dcmcjpeg", options, xa_file(tmp_path / "plain", frames), tmp_path / "whole")
    assert (frames_of(tmp_path / "whole")[:, -1] == 128).all()
    content = (tmp_path / "whole").read_bytes()
    path = with_last_frame(tmp_path, content, lambda frame: frame[: len(frame) // 2] + b"\xff\xd9")
    with pytest.raises(UnreadableError, match="cut short"):
        frames_of(path)


def test_video_is_refused_by_name(tmp_path, encoded):
    content = encoded["dcmcjpeg"].replace(b"1.2.840.10008.1.2.4.70", b"1.2.840.10008.1.2.4.92")
    with pytest.raises(UnreadableError, match="JPEG 2000 Part 2"):
        open_source(saved(tmp_path, content))


def test_pictures_that_are_too_large_or_cut_short(tmp_path):
    Image.new("L", (2049, 8)).save(tmp_path / "wide.png")
    with pytest.raises(UnreadableError, match="too large"):
        open_source(tmp_path / "wide.png")
    for kind in ("png", "jpeg", "tiff"):
        Image.fromarray(textured()[0]).save(tmp_path / kind, kind)
        content = (tmp_path / kind).read_bytes()
        with pytest.raises(UnreadableError, match="cut short"):
            frames_of(saved(tmp_path, content[: len(content) // 2]))


def test_deep_colour_in_separate_planes_is_not_scrambled(tmp_path):
    planes = textured(3).astype(np.uint16) << 4
    content = imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate")
    with pytest.raises(UnreadableError, match="separate planes"):
        frames_of(saved(tmp_path, content))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    form=st.sampled_from(FORMS),
    damage=st.lists(st.tuples(st.integers(128, 1400), st.integers(0, 255)), min_size=1, max_size=3),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damage_gives_frames_or_our_error_without_patient_data(
    tmp_path_factory, encoded, form, damage
):
    content = bytearray(encoded[form])
    for offset, value in damage:
        content[offset] = value
    try:
        frames = open_source(saved(tmp_path_factory.getbasetemp(), content)).run.frames
        assert all(f.dtype == np.float32 and 0 <= f.min() <= f.max() <= 1 for f in frames)
    except UnreadableError as error:
        assert "simulated" not in str(error).lower()
