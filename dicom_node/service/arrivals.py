"""Tells the objects that a backfill's C-MOVE brings to the receiver from live ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dicom_node.reading.header import read_header
from dicom_node.service.intake import storable
from engine.errors import UnreadableError
from storage.queue import backfills
from storage.queue.jobs import Order
from storage.store import Store


@contextmanager
def backfill_order(store: Store, file: Path, names_us: bool) -> Iterator[Order | None]:
    """None for a live object. Another counts as arrived once the block has taken it in."""
    request = None
    if names_us or backfills.is_any_expected(store):
        with suppress(UnreadableError):
            study_uid = storable(read_header(file).get("StudyInstanceUID"))
            request = backfills.request_for(store, study_uid, names_us)
    yield backfills.order(request.destinations) if request else None
    if request:
        backfills.count_arrival(store, request, names_us)
