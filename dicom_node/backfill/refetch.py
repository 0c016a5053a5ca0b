"""Asks a PACS again for one run that retention or a restore has removed."""

from dicom_node.backfill.archive import Archive, SetUpError
from dicom_node.backfill.fetching import Fetcher
from dicom_node.config import Config, Peer
from dicom_node.network.outgoing import PeerError
from dicom_node.service.operations import Operations
from storage.errors import StorageError
from storage.records.history import get_job
from storage.schema import Row


def sender_of(config: Config, job: Row) -> Peer | None:
    """The peer that sent the job's run, if the node can call it."""
    senders = (peer for peer in config.peers if peer.port and peer.ae_title == job.source)
    return next(senders, None)


def refetch(operations: Operations, job: Row, peer: Peer, by_move: bool, timeout_s: float) -> str:
    """Says what came of it, or raises StorageError."""
    fetcher = Fetcher(operations.store, Archive(operations.config, peer, timeout_s), {}, by_move)
    operations.note("fetch", job.id, f"from {peer.name}")
    try:
        fetcher.fetch_run(job.study_uid, job.sop_instance_uid)
    except (PeerError, SetUpError) as error:
        raise StorageError(f"Cannot fetch it from {peer.name}: {error}") from None
    if get_job(operations.store, job.id).file:
        return f"The run of job {job.id} is back."
    return f"{peer.name} reports it as sent. It is back once a worker has compared it."
