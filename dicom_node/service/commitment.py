"""Takes a storage commitment report, on our association or on one that the peer opens."""

from collections.abc import Collection

from pydicom import Dataset
from pynetdicom.events import Event

from storage.queue import outbox
from storage.store import Store


def take_report(store: Store, peer_names: Collection[str], event: Event) -> tuple[int, None]:
    report = event.event_information
    committed = _uids(report, "ReferencedSOPSequence")
    missing = _uids(report, "FailedSOPSequence")
    outbox.commit(store, peer_names, str(report.TransactionUID), committed - missing, missing)
    return 0, None


def _uids(report: Dataset, keyword: str) -> set[str]:
    return {str(item.ReferencedSOPInstanceUID) for item in report.get(keyword) or ()}
