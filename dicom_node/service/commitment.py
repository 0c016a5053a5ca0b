"""Takes a storage commitment report, on our association or on one that the peer opens."""

from collections.abc import Collection

from pynetdicom.events import Event

from dicom_node.config import Config
from storage.queue import commitments
from storage.store import Store

PROCESSING_FAILURE = 0x0110


def take_report(
    store: Store, config: Config, peer_names: Collection[str], event: Event
) -> tuple[int, None]:
    report = event.event_information
    committed = {str(x.ReferencedSOPInstanceUID) for x in report.get("ReferencedSOPSequence") or ()}
    failed = {
        str(item.ReferencedSOPInstanceUID): int(item.get("FailureReason") or PROCESSING_FAILURE)
        for item in report.get("FailedSOPSequence") or ()
    }
    uid, longest_s = str(report.TransactionUID), config.delivery.longest_wait_s
    commitments.take_report(store, peer_names, uid, committed, failed, longest_s)
    return 0, None
