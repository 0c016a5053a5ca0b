import numpy as np
import typer
from typer.testing import CliRunner

from engine.arteries import SEGMENTS
from tests.support.sets import SQUARE, save, square_mask, texture, write, write_coco
from training.data import load
from training.data.command import check


def same_run(seed, other):
    return 0.6 * texture(seed) + 0.4 * texture(other)


def mask_set(folder, frames):
    for name, pixels in frames.items():
        save(folder / "images" / f"{name}.png", pixels)
        save(folder / "lesions" / f"{name}.png", square_mask())
    return load(folder)


def names(samples):
    return [sample.name for sample in samples]


def test_arcade_as_published_keeps_held_out_frames_from_training_and_joins_the_tasks(tmp_path):
    frames = {
        "stenosis/train": [texture(0), texture(8), same_run(7, 20), texture(9), texture(3)],
        "stenosis/val": [texture(7)],
        "stenosis/test": [texture(9)],
        "syntax/train": [0.8 * texture(0), texture(7), texture(1)],
        "syntax/val": [texture(8)],
    }
    for folder, images in frames.items():
        task, split = folder.split("/")
        label = {"segmentation": [SQUARE], "category_id": 26 if task == "stenosis" else 6}
        labels = {f"{i}.png": [label] if i < 4 else [] for i in range(len(images))}
        for name, pixels in zip(labels, images, strict=True):
            save(tmp_path / folder / "images" / name, np.dstack([pixels] * 3))
        write_coco(tmp_path / folder / f"annotations/{split}.json", labels, (*SEGMENTS, "stenosis"))
    dataset = load(tmp_path)
    assert dataset.name == "ARCADE"
    assert [(x.name, x.has_lesions, x.has_segments) for x in dataset.train] == [
        ("stenosis/train/0", True, True),
        ("syntax/train/2", False, True),
    ]
    assert names(dataset.val) == ["stenosis/val/0", "syntax/val/0"]


def test_the_pixels_of_the_real_arcade_give_away_every_listed_twin(data, tmp_path):
    for task in ("stenosis", "syntax"):
        (tmp_path / task).symlink_to(data / "arcade" / task)
    dataset = load(tmp_path)
    taught = {sample.path.relative_to(tmp_path).as_posix() for sample in dataset.train}
    listed = (data / "arcade/same_frame.tsv").read_text().splitlines()
    held_out = {name for line in listed if "/val/" in line for name in line.split()}
    lost = {f"stenosis/train/images/{number}.jpg" for number in (218, 738, 888)}
    assert len(held_out) > 150
    assert not taught & (held_out | lost)
    assert (len(dataset.train), len(dataset.val)) == (1632, 400)
    assert sum(len(sample.lesions or ()) for sample in dataset.val) == 406


def test_listed_twins_count_whatever_their_pixels(tmp_path):
    write(tmp_path / "same_frame.tsv", "image\tsame_as\nimages/val/c.png\timages/train/a.png\n")
    dataset = mask_set(
        tmp_path, {"train/a": texture(0), "train/b": texture(1), "val/c": texture(2)}
    )
    assert names(dataset.train) == ["train/b"]


def test_a_set_without_splits_is_divided_between_runs(tmp_path):
    frames = {f"{run}_{i}": same_run(run, 50 + 2 * run + i) for run in range(10) for i in (0, 1)}
    dataset = mask_set(tmp_path, frames)
    splits = dataset.train, dataset.val, dataset.test
    assert [len(split) for split in splits] == [12, 4, 4]
    assert [len({x.name[0] for x in split}) for split in splits] == [6, 2, 2]


def test_check_names_shared_and_broken_frames_and_fails_only_on_broken_ones(tmp_path):
    app = typer.Typer()
    app.command()(check)
    frames = {"train/[red]a": texture(0), "train/b": same_run(0, 1), "val/c": texture(0)}
    assert names(mask_set(tmp_path, frames).train) == ["train/b"]
    run = CliRunner().invoke(app, [str(tmp_path)])
    assert run.exit_code == 0
    assert "left out of training (1)\n  train/[red]a and val/c" in run.output
    assert "kept (1)\n  train/b and val/c" in run.output

    write(tmp_path / "lesions/train/b.png", "not an image")
    run = CliRunner().invoke(app, [str(tmp_path)])
    assert run.exit_code == 1
    assert "lesions/train/b.png: cannot identify" in run.output

    run = CliRunner().invoke(app, [str(tmp_path / "gone")])
    assert run.exit_code == 2
    assert "is not a folder" in run.output
