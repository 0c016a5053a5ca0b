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
from dicom_node.network.outgoing import Answer, BrokenOffError, Parcel, PeerError
from dicom_node.service.commitment import take_report
from dicom_node.service.loop import Loop
from dicom_node.service.membership import address_of
from storage.queue import commitments, outbox, peers
from storage.schema import Row
from storage.store import Store

REPORT_WAIT_S = 2
"""How long the association stays open for a commitment report; later the peer must call us."""

log = structlog.get_logger()


class Sender:
    def __init__(
        self, store: Store, current_config: Callable[[], Config], owner: str, name: str
    ) -> None:
        self._store, self._config, self._owner, self._name = store, current_config, owner, name
        self._leased: list[Row] = []
        self._troubled: dict[str, Peer] = {}
        """The kinds that the peer, as it was set up then, last put off or broke off on."""
        self.loop = Loop(f"sender {name}", self._step, store.delivery_bell)

    def _step(self) -> bool:
        if self._leased:
            outbox.release(self._store, self._owner, self._leased)
            self._leased = []
        config = self._config()
        peer = config.peer(self._name)
        if peer is None or not peer.is_reachable:
            return False
        found_work, address = False, address_of(peer)
        last = [kind for kind, at in self._troubled.items() if at == peer]
        for state, act in (("pending", self._send), ("uncommitted", self._ask_to_commit)):
            claim = partial(outbox.claim, self._store, peer.name, self._owner, state, address)
            if batch := (last and claim(last)) or claim():
                found_work = True
                self._leased += batch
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
                try:
                    answer = next(answers)
                except StopIteration:
                    return
                except BrokenOffError as error:
                    answer = Answer("later", f"Sending: {error}")
                except (OSError, InvalidDicomError, ValueError, AttributeError):
                    log.exception("result unreadable", job=delivery.job_id, kind=delivery.kind)
                    reason = "Its file is missing or damaged. Re-analyse the job."
                    outbox.settle(self._store, delivery, "failed", reason)
                    return
                about = {"job": delivery.job_id, "kind": delivery.kind, "peer": peer.name}
                if answer.verdict == "later":
                    self._troubled[delivery.kind] = peer
                    # First, so that the rest of the batch can be told to wait too.
                    outbox.release(self._store, self._owner, [x for x in batch if x != delivery])
                    longest_s = config.delivery.longest_wait_s
                    outbox.postpone(self._store, delivery, answer.reason, longest_s)
                    log.warning("put off", **about)
                    return
                self._troubled.pop(delivery.kind, None)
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
        longest_s = config.delivery.longest_wait_s
        commitments.note_request(
            self._store, batch, transaction_uid, config.delivery.commitment_wait_s
        )
        on_report = partial(take_report, self._store, config, [peer.name])
        rings = self._store.delivery_bell.rings
        try:
            with DimseDestination(config, peer).ask_to_commit(
                self._parcels(batch), transaction_uid, on_report
            ) as answer:
                if answer.verdict == "stored":
                    self._store.delivery_bell.wait(rings, REPORT_WAIT_S)
                    # Our answer to a report leaves from another thread, before the release.
                    time.sleep(0.05)
        except BrokenOffError as error:
            answer = Answer("later", f"Asking for commitment: {error}")
        except PeerError:
            commitments.ask_later(self._store, batch, None, longest_s)
            raise
        if answer.verdict == "later":
            commitments.ask_later(self._store, batch, answer.reason, longest_s)
        elif answer.verdict == "refused":
            for delivery in batch:
                outbox.settle(self._store, delivery, "failed", answer.reason)

    def _parcels(self, batch: Sequence[Row]) -> list[Parcel]:
        path = self._store.spool.path
        return [
            Parcel(
                path(f"{row.folder}/{row.file_name}"),
                row.sop_class_uid,
                row.sop_instance_uid,
                partial(outbox.is_still_due, self._store, row),
            )
            for row in batch
        ]
