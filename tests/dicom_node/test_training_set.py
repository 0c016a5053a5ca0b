import json
import stat
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from typer.testing import CliRunner

from dicom_node import records, reviews
from dicom_node.cli import app
from dicom_node.results.xa import write_xa
from dicom_node.training_set.lettering import lettering
from engine.findings import Analysis, Observation
from engine.findings.review import Edit
from harness.findings import lesion_at
from harness.node import write_config
from harness.queue import analyse, arrive
from storage import schema
from storage.records import history
from storage.records.reviews import revision
from storage.store import Store
from training.data import load

SIDE = 256
HEADER = {"PatientName": "Doe^Jane", "PatientID": "MRN0042", "StudyDate": "20200317"}
KEPT = replace(lesion_at(60, 120, 70), frame_index=1, observations=())
FALSE = replace(lesion_at(190, 200, 50), frame_index=2, observations=())


def anatomy(seed, count=3):
    """Noisy frames with a dark vessel through each of the two lesions."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(110, 170, (24, 24), np.uint8))
    shade = np.asarray(coarse.resize((SIDE, SIDE)), float) * np.linspace(0.6, 1.3, SIDE)
    for y in (120, 200):
        shade *= 1 - 0.5 * np.exp(-(((np.arange(SIDE)[:, None] - y) / 6) ** 2))
    return (shade + rng.normal(0, 2, (count, SIDE, SIDE))).clip(0, 255).astype(np.uint8)


def burn(frames, text, ink=255, at=(20, 20)):
    """The frames with the text on them, and where it is."""
    layer = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(layer).text(at, text, 255, ImageFont.load_default(13))
    cover = np.asarray(layer) / 255
    return (frames * (1 - cover) + ink * cover).round().astype(np.uint8), cover > 0


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as opened:
        yield opened


@pytest.fixture
def run(store, tmp_path):
    def add(patient, lesions=(KEPT, FALSE), frames=None, study=None, **header):
        number = len(history.search_jobs(store).rows)
        frames = anatomy(number) if frames is None else frames
        dataset = write_xa(tmp_path / "run.dcm", frames, **HEADER | header)
        if "BurnedInAnnotation" not in header:
            dataset.pop("BurnedInAnnotation", None)
            dataset.save_as(tmp_path / "run.dcm")
        content = (tmp_path / "run.dcm").read_bytes()
        about = {"patient_id": patient, "study_uid": study or f"9.{number}"}
        arrive(store, f"1.{number}", content=content, **about)
        return analyse(store, Analysis("analysed", None, 0, lesions, model="m 1"))

    return add


def reject_false(store, job_id):
    lesion = records.read(store, job_id).lesions[-1]
    reviews.add_edit(store, job_id, 0, Edit("reject", "Ada", schema.now(), None, lesion), "ada")
    return job_id


def sign(store, job_id):
    current = [job for job in history.study_of(store, job_id) if job.is_current]
    reviews.sign(store, job_id, revision(current), "Ada Reader", "ada")


def export(tmp_path, name="set", *options):
    config = ["-c", str(write_config(tmp_path)), "--training-set", str(tmp_path / name)]
    return CliRunner().invoke(app, ["export", *config, *options])


def samples_of(folder):
    found = load(folder)
    assert not any(note.is_fault for note in found.notes)
    return {split: getattr(found, split) for split in ("train", "val", "test")}


def test_training_reads_it_by_patient_and_no_later_export_moves_one(store, run, tmp_path):
    def splits_by_picture(folder):
        return {path.read_bytes(): path.parent.name for path in folder.rglob("*.png")}

    for number in range(20):
        sign(store, reject_false(store, run(f"MRN{number % 12}")))
        if number == 7:
            assert export(tmp_path, "early").exit_code == 0
    assert "Patients: 12." in export(tmp_path).output
    splits = samples_of(tmp_path / "set")
    patients = [{sample.patient for sample in samples} for samples in splits.values()]
    assert all(patients) and sum(map(len, patients)) == len(set().union(*patients)) == 12
    counts = [(len(x.lesions), len(x.rejected)) for samples in splits.values() for x in samples]
    assert sorted(counts) == [(0, 1)] * 20 + [(1, 0)] * 20
    early, late = splits_by_picture(tmp_path / "early"), splits_by_picture(tmp_path / "set")
    assert early.items() < late.items()

    files = [path for path in (tmp_path / "set").rglob("*") if path.is_file()]
    written = " ".join(path.name for path in files)
    written += "".join(path.read_text() for path in files if path.suffix == ".json")
    assert not any(x in written for x in ("Doe", "MRN", "2020", "Ada", "2.25.", "1.2.8"))
    assert not any(Image.open(path).info for path in files if path.suffix == ".png")
    assert stat.S_IMODE((tmp_path / "set").stat().st_mode) == 0o700
    assert history.search_audit(store, "export").rows[0].detail == "training set"
    assert "exists already" in export(tmp_path).output


def test_a_rejected_place_is_a_negative_and_a_lesion_never_is(store, run, tmp_path):
    sign(store, reject_false(store, run("A", spacing_mm=(0.6, 0.3))))
    assert export(tmp_path).exit_code == 0
    positive, negative = (np.asarray(Image.open(x), float) for x in sorted(tmp_path.rglob("*.png")))
    labels = json.loads((tmp_path / "set/train/annotations.json").read_text())["annotations"]
    # Pixels are twice as tall as wide.
    assert positive.shape == (2 * SIDE, SIDE)
    expected = [(1, [46, 228, 28, 24]), (2, [176, 388, 28, 24])]
    assert [(label["category_id"], label["bbox"]) for label in labels] == expected

    def contrast(picture, x, y):
        return (picture[2 * y - 24, x - 9 : x + 9] - picture[2 * y, x - 9 : x + 9]).mean()

    assert contrast(positive, 60, 120) > 40 and contrast(negative, 190, 200) > 40
    assert contrast(negative, 60, 120) < 10


def test_a_lesion_is_labelled_on_another_frame_where_it_was_followed(store, run, tmp_path):
    followed = replace(KEPT, observations=(Observation(2, (70, 123)),))
    sign(store, reject_false(store, run("A", [followed, FALSE])))
    assert export(tmp_path).exit_code == 0
    labels = json.loads((tmp_path / "set/train/annotations.json").read_text())["annotations"]
    corners = [(x["image_id"], *x["bbox"][:2]) for x in labels if x["category_id"] == 1]
    assert corners == [(1, 46, 114), (2, 56, 117)]


def test_only_what_a_person_has_judged_is_taught(store, run, tmp_path):
    run("unreviewed")
    reject_false(store, run("half reviewed"))
    assert export(tmp_path).exit_code == 1 and not list(tmp_path.glob("set*"))
    reject_false(store, run("unsigned", [FALSE]))
    sign(store, run("normal", []))
    run("diseased", [], study="8.1")
    sign(store, run("diseased", [KEPT], study="8.1"))
    sign(store, gone := run("removed"))
    store.spool.path(history.get_job(store, gone).file).unlink()
    said = export(tmp_path).output
    assert "Patients: 3." in said and "1 of lesions, 1 rejected" in said
    assert len(list(tmp_path.rglob("*.png"))) == 3 and "bring them back): 1" in said


def test_burned_in_text_is_covered_or_its_run_left_out(store, run, tmp_path):
    for patient, text in enumerate(("DOE, Jane 1951-04-17", "")):
        sign(store, run(str(patient), [KEPT], burn(anatomy(0), text)[0]))
    sign(store, run("on the lesion", [KEPT], burn(anatomy(1), "DOE, Jane", at=(40, 110))[0]))
    sign(store, run("declared", [KEPT], BurnedInAnnotation="YES"))
    sign(store, run("still", [replace(KEPT, frame_index=0)], anatomy(2, 1)))
    said = export(tmp_path).output
    assert "takes them): 2" in said and "text on a lesion: 1" in said
    where = burn(anatomy(0), "DOE, Jane 1951-04-17")[1]
    for path in (tmp_path / "set").rglob("*.png"):
        assert np.abs(np.diff(np.asarray(Image.open(path), float), prepend=0))[where].max() < 25
    assert "Patients: 4." in export(tmp_path, "all", "--with-text").output


@pytest.mark.parametrize("ink", [0, 40, 220, 255])
def test_text_of_any_grey_is_found_in_a_run_and_anatomy_is_not(ink):
    frames, where = burn(anatomy(0), "MULLER 17.04.1951", ink)
    found = lettering(frames[0], list(frames[1:]))
    assert found[where].all() and not found[60:].any()
