"""Empties one peer's outbox. Each peer has its own thread, so a dead one delays no other."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import structlog
from pydicom.errors import InvalidDicomError
from pydicom.uid import generate_uid

from dicom_node.config import Config, Peer
from dicom_node.network.destinations import destination
from dicom_node.network.dimse import DimseDestination
from dicom_node.network.outgoing import BrokenOffError, Parcel, PeerError
from dicom_node.service.commitment import take_report
from dicom_node.service.loop import Loop
from storage.queue import outbox, peers
from storage.schema import Row
from storage.store import Store

REPORT_WAIT_S = 2
"""How long the association stays open for a commitment report; later the peer must call us."""
SUSPECT_AFTER = 3
"""After so many broken transfers the object is taken for the cause, and only it waits."""

log = structlog.get_logger()


class Sender:
    def __init__(
        self, store: Store, current_config: Callable[[], Config], owner: str, name: str
    ) -> None:
        self._store, self._config, self._owner, self._name = store, current_config, owner, name
        self._holds_leases = False
        self.loop = Loop(f"sender {name}", self._step, store.delivery_bell)

    def _step(self) -> bool:
        if self._holds_leases:
            outbox.release(self._store, self._owner, self._name)
            self._holds_leases = False
        config = self._config()
        peer = config.peer(self._name)
        if peer is None or not peer.is_reachable:
            return False
        found_work = False
        for state, act in (("pending", self._send), ("uncommitted", self._ask_to_commit)):
            if batch := outbox.claim(self._store, peer.name, self._owner, state):
                found_work = self._holds_leases = True
                try:
                    act(config, peer, batch)
                except PeerError as error:
                    log.warning("peer unavailable", peer=peer.name, reason=str(error))
                    wait_s = config.delivery.longest_wait_s
                    peers.unreachable(self._store, peer.name, str(error), wait_s)
        return found_work

    def _send(self, config: Config, peer: Peer, batch: Sequence[Row]) -> None:
        with closing(destination(config, peer).send(self._parcels(batch))) as answers:
            for delivery in batch:
                if not outbox.is_still_due(self._store, delivery):
                    return
                wait_s = peers.back_off_s(delivery.attempts + 1, config.delivery.longest_wait_s)
                try:
                    answer = next(answers)
                except BrokenOffError as error:
                    outbox.settle(self._store, delivery, "pending", f"Sending: {error}", wait_s)
                    if delivery.attempts >= SUSPECT_AFTER:
                        return
                    raise
                except (OSError, InvalidDicomError, ValueError, AttributeError):
                    log.exception("result unreadable", job=delivery.job_id, kind=delivery.kind)
                    reason = "Its file is missing or damaged. Re-analyse the job."
                    outbox.settle(self._store, delivery, "failed", reason)
                    return
                if answer.verdict == "later":
                    outbox.settle(self._store, delivery, "pending", answer.reason, wait_s)
                    raise PeerError("it is out of resources")
                about = {"job": delivery.job_id, "kind": delivery.kind, "peer": peer.name}
                if answer.verdict == "refused":
                    outbox.settle(self._store, delivery, "failed", answer.reason)
                    log.error("undeliverable", **about)
                else:
                    verdict: outbox.Verdict = "uncommitted" if peer.commitment else "delivered"
                    outbox.settle(self._store, delivery, verdict, answer.reason)
                    log.info("sent", **about)
        peers.reached(self._store, peer.name)

    def _ask_to_commit(self, config: Config, peer: Peer, batch: Sequence[Row]) -> None:
        if not peer.commitment:
            for delivery in batch:
                outbox.settle(self._store, delivery, "delivered")
            return
        transaction_uid = generate_uid(None)
        wait_s = config.delivery.commitment_wait_s
        outbox.await_commitment(self._store, batch, transaction_uid, wait_s)
        on_report = partial(take_report, self._store, [peer.name])
        rings = self._store.delivery_bell.rings
        with DimseDestination(config, peer).ask_to_commit(
            self._parcels(batch), transaction_uid, on_report
        ) as answer:
            if answer.verdict == "refused":
                for delivery in batch:
                    outbox.settle(self._store, delivery, "failed", answer.reason)
            elif answer.verdict == "stored":
                self._store.delivery_bell.wait(rings, REPORT_WAIT_S)
                # Our answer to a report leaves from another thread, and must precede the release.
                time.sleep(0.05)

    def _parcels(self, batch: Sequence[Row]) -> list[Parcel]:
        path = self._store.spool.path
        return [
            Parcel(path(f"{row.folder}/{row.file_name}"), row.sop_class_uid, row.sop_instance_uid)
            for row in batch
        ]
