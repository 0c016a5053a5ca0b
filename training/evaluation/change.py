"""What training changed: the base bundle and the new one, side by side on the same frames."""

from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Table

from engine.options import Device, EngineOptions
from engine.pipeline import Engine
from training.data import Dataset
from training.data.sample import evenly
from training.evaluation import NO_TEST_SPLIT, RESULT_FILE
from training.evaluation.compare import Comparison, compare_runs
from training.evaluation.result import Result
from training.evaluation.scoring import score

MAX_FRAMES = 200
"""About two minutes a model on two cores. `evaluate` scores them all."""
FIGURES = {
    ("reported", "pixel_f1"): "lesion outlines (pixel F1)",
    ("reported", "mld_recall"): "lesions found",
    ("reported", "mld_precision"): "reported lesions that are labelled",
    ("proposals", "image_map50"): "proposed boxes (mAP50 per frame)",
    ("lumen", "f1"): "lumen (pixel F1)",
}
"""Higher is better in each. The verdict rests on the first that is scored frame by frame."""


def before_and_after(
    base: Path | None, bundle: Path, dataset: Dataset, out: Path, device: Device, console: Console
) -> None:
    """Prints the table, and leaves both results in `out` for `compare`."""
    split = "test" if dataset.test else "val"
    samples = evenly(dataset.test or dataset.val, MAX_FRAMES)
    if not any(sample.lesions or sample.vessels for sample in samples):
        console.print(f"The new model is not scored, as no {split} frame has a lesion or a vessel.")
        return
    results = []
    for name, model in (("before", base), ("after", bundle)):
        engine = Engine(EngineOptions(model, device))
        result = Result(engine.model, engine.device, dataset.name, split)
        result.add(score(engine, track(samples, name, console=console, transient=True)))
        (out / name).mkdir(exist_ok=True)
        (out / name / RESULT_FILE).write_bytes(result.to_json())
        results.append(result)
    # In a set of boxes, only the frames without a lesion have a pixel F1.
    outlined = any(sample.lesions and not sample.boxes_only for sample in samples)
    figures = {key: words for key, words in FIGURES.items() if outlined or key[1] != "pixel_f1"}
    title = f"On {len(samples)} {split} frames, with 95% intervals"
    table = Table("figure", "before", "after", title=title)
    for (section, name), words in figures.items():
        if all(name in result.figures.get(section, ()) for result in results):
            table.add_row(words, *(str(result.figures[section][name]) for result in results))
    console.print(table)
    changes = compare_runs(out / "before", out / "after")
    for (section, name), words in figures.items():
        if change := changes.get(f"{section} {name}"):
            console.print(verdict(words, change))
            break
    if not dataset.test:
        console.print(NO_TEST_SPLIT)


def verdict(words: str, change: Comparison) -> str:
    gain = change.gain
    way = "rose" if gain.value > 0 else "fell" if gain.value < 0 else "stayed the same"
    said = f"The score for {words} {way}: the change is {gain}."
    if gain.frames > 1 and gain.low > 0:
        return f"{said} The new model is better on these cases."
    if gain.frames > 1 and gain.high < 0:
        return f"{said} The new model is worse on these cases, so keep the earlier one."
    return f"{said} These frames do not show that the new model is better."
