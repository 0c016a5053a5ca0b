"""Brings one study's angiography series into the queue, by C-MOVE or by C-GET."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pydicom import Dataset
from pynetdicom import build_context, build_role, evt
from pynetdicom.events import Event

from dicom_node.backfill.archive import GET, MOVE, Archive, SetUpError, identifier, status_of
from dicom_node.backfill.finding import ArchivedStudy, angiography_series
from dicom_node.network.dimse import SYNTAXES
from dicom_node.network.messages import Provider
from dicom_node.network.outgoing import PeerError
from dicom_node.reading.support import SOP_CLASSES, TRANSFER_SYNTAXES
from dicom_node.service.incoming import SUCCESS, Incoming, RefusedError, arrived
from dicom_node.service.membership import roster_of
from storage.queue import backfills
from storage.store import Store

UNKNOWN_DESTINATION, SOME_WARNED_OR_FAILED = 0xA801, 0xB000
POLL_S = 0.2
# What lies beside runs in a study. C-GET must name every class, and one that it lacks is a failure.
COMPANIONS = tuple(
    f"1.2.840.10008.5.1.4.1.1.{ending}"
    for ending in (
        *("9.1.1", "9.1.2", "9.2.1", "11.1", "11.5", "66", "66.4", "104.1"),
        *("88.11", "88.22", "88.33", "88.34", "88.59", "88.67"),
    )
)


@dataclass(frozen=True)
class Transfer:
    """The PACS's own account."""

    objects: int
    problem: str | None


@dataclass(frozen=True)
class Fetcher:
    store: Store
    archive: Archive
    destinations: Mapping[str, Sequence[str]]
    by_move: bool

    def fetch(self, study: ArchivedStudy, say: Callable[[str], None]) -> int:
        """Returns how many objects came. Raises PeerError unless all did."""
        peer = self.archive.peer.name
        peers = roster_of(self.archive.config)
        backfills.begin(self.store, peer, study.uid, self.destinations, self.by_move, peers)
        series = angiography_series(self.archive.find, study)
        level = partial(identifier, StudyInstanceUID=study.uid)
        requests = (
            [level("STUDY")]
            if series is None
            else [level("SERIES", SeriesInstanceUID=uid) for uid in series]
        )
        transfers = (self._move if self.by_move else self._get)(requests) if requests else []
        objects = sum(transfer.objects for transfer in transfers)
        problem = next((transfer.problem for transfer in transfers if transfer.problem), None)
        if problem:
            # The study stays expected, as more of it may be on its way.
            raise PeerError(problem)
        if self.by_move and requests:
            objects = self._await_arrival(study, max(objects, 1), say)
        backfills.finish(self.store, peer, study.uid)
        return objects

    def fetch_run(self, study_uid: str, sop_instance_uid: str) -> None:
        """Asks for one object, in each series that may hold it. Raises PeerError if none came."""
        problem = None
        for series in (
            angiography_series(self.archive.find, ArchivedStudy(study_uid, "", None)) or ()
        ):
            keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series}
            request = identifier("IMAGE", **keys, SOPInstanceUID=sop_instance_uid)
            (transfer,) = (self._move if self.by_move else self._get)([request])
            if transfer.objects:
                return
            problem = transfer.problem
        raise PeerError(problem or "it does not list the run")

    def _move(self, requests: Sequence[Dataset]) -> list[Transfer]:
        destination = self.archive.config.listen.ae_title
        with self.archive.calling(MOVE) as association:
            return [
                self._outcome(association.send_c_move(request, destination, MOVE))
                for request in requests
            ]

    def _await_arrival(self, study: ArchivedStudy, objects: int, say: Callable[[str], None]) -> int:
        """A PACS may report success first and send later, or have the node's address wrong."""
        so_far, since = 0, time.monotonic()
        while (count := backfills.arrived(self.store, self.archive.peer.name, study.uid)) < objects:
            if count > so_far:
                so_far, since = count, time.monotonic()
            if time.monotonic() > since + self.archive.timeout_s:
                raise PeerError(
                    f"it reported success, but {so_far} of {objects} objects reached the node; "
                    f"check its address for {self.archive.config.listen.ae_title}"
                )
            say("waiting for objects that the PACS reports as sent")
            time.sleep(POLL_S)
        return count

    def _get(self, requests: Sequence[Dataset]) -> list[Transfer]:
        # A context for each syntax lets the PACS send every object as it holds it.
        contexts = [
            build_context(sop, syntax) for sop in SOP_CLASSES for syntax in TRANSFER_SYNTAXES
        ]
        contexts += [build_context(sop, list(SYNTAXES)) for sop in COMPANIONS]
        roles = [build_role(sop, scp_role=True) for sop in (*SOP_CLASSES, *COMPANIONS)]
        with self.archive.calling(GET, *contexts, ext_neg=roles) as association:
            make_sink = partial(Incoming, self.store, self.archive.config, "backfill")
            association.dimse = provider = Provider(association, make_sink)
            association.bind(evt.EVT_C_STORE, self._on_store)
            try:
                return [self._outcome(association.send_c_get(request, GET)) for request in requests]
            finally:
                provider.discard_unanswered()

    def _on_store(self, event: Event) -> int:
        config = self.archive.config
        titles = self.archive.peer.ae_title or "", config.listen.ae_title
        try:
            with arrived(event) as incoming:
                if incoming.sop_class not in COMPANIONS:
                    incoming.take(config, *titles, backfills.order(self.destinations))
        except RefusedError as error:
            return error.status
        return SUCCESS

    def _outcome(self, replies: Iterable[tuple[Dataset, Dataset | None]]) -> Transfer:
        *_, (last, _failures) = replies
        status = status_of(last)
        if status == UNKNOWN_DESTINATION:
            raise SetUpError(
                f"{self.archive.peer.name} does not know {self.archive.config.listen.ae_title} as "
                "a C-MOVE destination. Add the node's address there, or use --method get."
            )
        completed, warned, failed = (
            last.get(f"NumberOf{kind}Suboperations") or 0
            for kind in ("Completed", "Warning", "Failed")
        )
        problem = f"it answered {status:04X}" + (f", and {failed} objects failed" if failed else "")
        is_whole = not failed and (
            status == SUCCESS or (status == SOME_WARNED_OR_FAILED and warned)
        )
        return Transfer(completed + warned, None if is_whole else problem)
