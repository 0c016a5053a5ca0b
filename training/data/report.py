"""What a set holds, and what was wrong with it."""

from collections import defaultdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from training.data.sample import Dataset


def print_report(dataset: Dataset, examples: int | None = 3) -> None:
    """Print the counts, then each kind of note with its first few examples, or all for None."""
    console = Console(markup=False, highlight=False, emoji=False)
    columns = ("frames", "lesion frames", "normal", "lesions", "boxes only", "vessels", "segments")
    table = Table("split", *columns, title=Text(dataset.name))
    for name, samples in (("train", dataset.train), ("val", dataset.val), ("test", dataset.test)):
        counts = (
            len(samples),
            sum(bool(sample.lesions) for sample in samples),
            sum(sample.has_lesions and not sample.lesions for sample in samples),
            sum(len(sample.lesions or ()) for sample in samples),
            sum(sample.boxes_only for sample in samples),
            sum(sample.has_vessels for sample in samples),
            sum(sample.has_segments for sample in samples),
        )
        if samples or name != "test":
            table.add_row(name, *map(str, counts))
    console.print(table)
    topics = defaultdict(list)
    for note in dataset.notes:
        topics[note.topic].append(note.detail)
    for topic, details in topics.items():
        console.print(f"{topic} ({len(details)})", style="bold")
        for detail in details[:examples]:
            console.print(f"  {detail}", soft_wrap=True)
