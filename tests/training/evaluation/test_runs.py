import json
from dataclasses import replace

import pytest
from PIL import Image
from typer.testing import CliRunner

from engine.findings import Analysis
from engine.simulator import simulate_run
from harness.findings import lesion_at, unmeasured_at
from harness.xa import as_bytes, textured, xa_file
from training.cli import app
from training.data import DataError
from training.evaluation.runs.labelled import labelled_runs
from training.evaluation.runs.scoring import score_run, summarise


def write_table(folder, rows):
    lines = ["file\tpatient\trun\tframe\tx0\ty0\tx1\ty1", *("\t".join(map(str, x)) for x in rows)]
    (folder / "boxes.tsv").write_text("\r\n".join([*lines, "\t" * 7]), "utf-8-sig")


def test_the_figures_count_what_lies_in_the_box(tmp_path):
    xa_file(tmp_path / "run", textured(6, 128, 128))
    write_table(tmp_path, [("run", p, 1, n, 40, 40, 60, 60) for p in "AB" for n in range(1, 7)])
    answers = iter(
        [
            # The box is grown by 2 px. Each run is asked whole, then by odd and by even frames.
            (lesion_at(61.9, 50, 55), lesion_at(90, 90, 70)),
            (lesion_at(50, 50, 52),),
            (lesion_at(50, 50, 58),),
            (lesion_at(62.1, 50), replace(unmeasured_at(20, 20), segments=())),
            (unmeasured_at(50, 50),),
            (),
        ]
    )
    scores = [
        score_run(lambda _: Analysis("analysed", None, 0, next(answers)), run)
        for run in labelled_runs(tmp_path)
    ]
    figures = summarise(scores)
    assert {name: x.value for name, x in figures.items()} == pytest.approx(
        {
            "found": 0.5,
            "others_a_run": 1.5,
            "patients_with_50_percent": 0.5,
            "found_in_both_halves": 0.5,
            "halves_ds_median": 6,
            "halves_ds_90th_percentile": 6,
            "named": 0.75,
        }
    )
    assert (figures["found"].low, figures["found"].high) == (0, 1)


def test_the_command_scores_a_folder_of_frames_and_writes_its_page(tmp_path):
    simulated, rows = simulate_run(1, frames=10), []
    (tmp_path / "val").mkdir()
    for number, (frame, truth) in enumerate(
        zip(as_bytes(simulated.run.frames), simulated.truth, strict=True), 1
    ):
        if truth.lesions:
            Image.fromarray(frame).save(tmp_path / f"val/{number}.png")
            rows.append((f"val/{number}.png", "<b>", 1, number, *truth.lesions[0].box))
    write_table(tmp_path, [*rows[::-1], ("train/absent.png", "C", 1, 1, 0, 0, 9, 9)])
    done = CliRunner().invoke(app, ["evaluate-runs", f"{tmp_path}/val", "--out", f"{tmp_path}/out"])
    assert done.exit_code == 0, done.output
    (run,) = json.loads((tmp_path / "out/runs.json").read_text())["runs"]
    assert run["ds_percent"] == pytest.approx(65, abs=6)
    assert "patient &lt;b&gt;" in (tmp_path / "out/runs.html").read_text()


def test_a_bad_row_is_named(tmp_path):
    write_table(tmp_path, [("run", "A", 1, 1, "4,5", 0, 9, 9)])
    with pytest.raises(DataError, match="line 2"):
        labelled_runs(tmp_path)


def test_a_lone_picture_is_its_runs_first_frame(tmp_path):
    write_table(tmp_path, [("a.png", "A", "1.0", "7.0", 0, 0, 9, 9)])
    (run,) = labelled_runs(tmp_path)
    assert (run.name, run.boxes) == ("1", {0: [(0, 0, 9, 9)]})


@pytest.mark.parametrize("frames", [(1, 2, 1), (1, 2, 3)])
def test_two_runs_under_one_name_are_not_read_as_one(tmp_path, frames):
    write_table(tmp_path, [(x, "A", "", n, 0, 0, 9, 9) for x, n in zip("aab", frames, strict=True)])
    with pytest.raises(DataError, match="line 4: give each run"):
        labelled_runs(tmp_path)
