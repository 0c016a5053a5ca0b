"""Reading labelled frames: published sets, and what labelling tools write."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from training.data.loading import load
    from training.data.report import print_report
    from training.data.sample import DataError, Dataset, Sample

__all__ = ["DataError", "Dataset", "Sample", "load", "print_report"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` can import the command without OpenCV and SciPy."""
    if name not in __all__:
        raise AttributeError(name)
    module = {"load": "loading", "print_report": "report"}.get(name, "sample")
    return getattr(import_module(f"{__name__}.{module}"), name)
