"""Clips and numbered frames in, and tables and masks out."""

import csv
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

import angionode
from dicom_node.batch.inputs import numbered_as_runs
from dicom_node.cli import app
from dicom_node.reading.source import open_source
from engine.errors import UnreadableError
from engine.simulator import VesselRanges, simulate_vessel
from harness.disks import fill, small_disk
from harness.xa import as_bytes, frames_of, textured, xa_file

VESSEL = simulate_vessel(3, VesselRanges(reference_px=(14, 16), ds_percent=(55, 55)))
FRAMES = as_bytes([VESSEL.frame] * 3)
BOX = "--box=" + ",".join(map(str, VESSEL.truth.box))
CLIPS = [("a.avi", "MJPG"), ("a.avi", "FFV1"), ("a.avi", "XVID"), ("a.mp4", "mp4v")]


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments), BOX])


def rows_of(out):
    with (out / "lesions.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def clip(path, frames, codec="FFV1", rate=7.5):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, frames.shape[:0:-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def pictures(folder, pattern, frames=FRAMES):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / pattern.format(number) for number in range(9, 9 + len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(frame).save(path)
    return paths


@pytest.mark.parametrize(("name", "codec"), CLIPS)
def test_a_clip_gives_its_frames_and_their_rate(tmp_path, name, codec):
    path = clip(tmp_path / name, textured(), codec).rename(tmp_path / "no: suffix")
    assert np.abs(frames_of(path) - textured().astype(int)).mean() < 4
    assert open_source(path).run.frame_ms == pytest.approx(1000 / 7.5)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.sampled_from(CLIPS), st.floats(0.01, 0.98))
def test_a_clip_cut_anywhere_is_refused(tmp_path_factory, kind, share):
    path = clip(tmp_path_factory.getbasetemp() / kind[0], textured(), kind[1])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableError, match=r"cut short|damaged"):
        open_source(path)


def test_a_clip_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(UnreadableError, match="too long"):
        open_source(clip(tmp_path / "a.avi", np.zeros((1001, 16, 16), np.uint8), "MJPG"))


@settings(derandomize=True, deadline=None, database=None)
@given(
    numbers=st.lists(st.integers(0, 1200), min_size=2, max_size=9, unique=True),
    pattern=st.sampled_from(["{}.png", "{:04}.BMP", "p1_v2_{:05}.png", "run 3 ({}).jpg"]),
)
def test_numbered_pictures_are_put_in_the_order_of_their_numbers(
    tmp_path_factory, numbers, pattern
):
    folder = tmp_path_factory.getbasetemp()
    others = [folder / "p1_v3_00001.png", folder / "1.dcm", folder / "2.dcm"]
    inputs = numbered_as_runs([*(folder / pattern.format(n) for n in numbers), *others])
    in_order = tuple(folder / pattern.format(n) for n in sorted(numbers))
    assert [files for _, files in inputs] == [in_order, *((path,) for path in others)]


def test_one_run_as_dicom_clip_and_frames_gives_one_table_of_like_rows(tmp_path):
    frames = pictures(tmp_path / "in" / "shots", "frame{}.bmp")
    xa_file(tmp_path / "in" / "own.dcm", FRAMES, spacing_mm=(0.25, 0.25))
    xa_file(tmp_path / "in" / "none.dcm", FRAMES)
    clip(tmp_path / "in" / "=clip.avi", FRAMES)
    (tmp_path / "in" / "bad.mp4").write_text("no")
    analyze(tmp_path / "in", "--out", tmp_path / "out", "--as-run", "--pixel-mm=0,2")
    rows = {row["folder"]: row for row in rows_of(tmp_path / "out")}
    assert rows.pop("bad")["status"] == "failed"
    sizes = {name: float(row["mld_mm"]) / float(row["mld_px"]) for name, row in rows.items()}
    expected = {"'=clip": 0.2, "none": 0.2, "own": 0.25, "shots": 0.2}
    assert sizes == pytest.approx(expected, rel=1e-3)
    (lesion,) = angionode.analyze(frames, box=VESSEL.truth.box, frame_ms=66.7).lesions
    for row in rows.values():
        assert row["frames"] == "3"
        assert float(row["ds_percent"]) == pytest.approx(lesion.ds_percent, abs=1)


def test_numbered_pictures_are_each_an_input_unless_asked(tmp_path):
    pictures(tmp_path / "in", "{}.png")
    analyze(tmp_path / "in", "--out", tmp_path / "out")
    assert [row["folder"] for row in rows_of(tmp_path / "out")] == ["10", "11", "9"]


@pytest.mark.parametrize("option", ["--pixel-mm=200", "--pixel-mm=0.2,0.3", "--fps=nan"])
def test_an_impossible_size_or_rate_is_refused(tmp_path, option):
    assert analyze(xa_file(tmp_path / "a"), "--out", tmp_path / "out", option).exit_code == 2


def test_masks_and_coco_agree_with_the_analysis_and_are_no_inputs_later(tmp_path):
    command = xa_file(tmp_path / "a.dcm", FRAMES).parent, "--out", tmp_path
    analyze(*command)
    assert "1 analysed." in analyze(*command, "--coco").output
    assert "1 done earlier." in analyze(*command).output
    analysis = angionode.Analysis.from_json((tmp_path / "a" / "result.json").read_text())
    for name, part in (("lesion-1.png", "region"), ("lesion-1-lumen.png", "lumen")):
        assert np.array_equal(Image.open(tmp_path / "a" / name), 255 * analysis.masks(part)[0])
    coco = COCO(tmp_path / "lesions.coco.json")
    (image,), (annotation,) = coco.imgs.values(), coco.anns.values()
    assert image["file_name"] == f"a/frame-{analysis.lesions[0].frame}.png"
    assert (coco.annToMask(annotation) != analysis.masks()[0]).sum() < 0.1 * annotation["area"]


def test_a_second_disc_at_the_same_path_replaces_nothing(tmp_path):
    disc, out = tmp_path / "IM1", tmp_path / "out"
    first = xa_file(disc, FRAMES, PatientID="A").read_bytes()
    analyze(disc, "--out", out)
    report = (out / "IM1" / "sr.dcm").read_bytes()
    analyze(xa_file(disc, FRAMES, PatientID="B"), "--out", out)
    disc.write_text("scratched")
    assert analyze(disc, "--out", out).exit_code == 1
    disc.unlink()
    done = analyze(disc, "--out", out)
    assert (done.exit_code, "no such file" in done.output) == (1, True)
    assert (out / "IM1" / "sr.dcm").read_bytes() == report
    disc.write_bytes(first)
    analyze(disc, "--out", out)
    statuses = {row["folder"]: row["status"] for row in rows_of(out)}
    assert statuses == {"IM1": "analysed", "IM1-2": "analysed", "IM1-3": "failed"}


def test_a_folder_of_the_first_release_is_kept_by_its_file_alone(tmp_path):
    source, out = xa_file(tmp_path / "a", FRAMES), tmp_path / "out"
    for change, folders in ((lambda: None, ["a"]), (lambda: xa_file(source, FRAMES), ["a", "a-2"])):
        analyze(source, "--out", out)
        record = json.loads((out / "a" / "input.json").read_text())
        old = {key: record[key] for key in ("path", "size", "changed_ns", "settings")}
        (out / "a" / "input.json").write_text(json.dumps(old))
        change()
        analyze(source, "--out", out)
        assert [row["folder"] for row in rows_of(out)] == folders


def test_a_table_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "lesions.csv").write_text("patient,grade\n")
    assert analyze(xa_file(tmp_path / "a.dcm", FRAMES), "--out", tmp_path).exit_code == 2
    assert (tmp_path / "lesions.csv").read_text() == "patient,grade\n"


def test_a_full_disk_ends_the_command_with_its_name_and_room_lets_it_carry_on(tmp_path):
    source = xa_file(tmp_path / "a.dcm", FRAMES)
    with small_disk(tmp_path / "disk", 8) as disk:
        (disk / "room").write_bytes(bytes(40_000))
        filler = fill(disk)
        (disk / "room").unlink()
        done = analyze(source, "--out", disk / "out")
        assert (done.exit_code, "No space left on device" in done.output) == (2, True)
        filler.unlink()
        assert "1 analysed." in analyze(source, "--out", disk / "out").output
