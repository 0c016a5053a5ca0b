"""What an administrator can do, for the command line and the console alike.

Each operation works through the store, so it needs no node in the same process. Reading is done
with `storage.records.history`. A request that cannot be met raises StorageError or ConfigError.
"""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from dicom_node.config import Config, Peer, load_config
from dicom_node.service.membership import require_known_names
from storage import analyses, audit, erasure, status
from storage.errors import StorageError
from storage.queue import intake, jobs, nodes, outbox, peers, restore, roster
from storage.queue.jobs import Order
from storage.queue.states import OPEN_DELIVERIES, STUDY
from storage.records import history
from storage.store import Store

RELOAD_WAIT_S = 120
"""A node first tries a new model."""


@dataclass(frozen=True)
class Echo:
    problem: str | None
    milliseconds: float


def open_store(config: Config) -> Store:
    url = config.database_url.get_secret_value() if config.database_url else None
    try:
        store = Store(config.data_dir, url)
        restore.set_aside_if_restored(store)
        if analyses.to_index(store):
            # Only after a migration, so that other commands are spared the engine's imports.
            from dicom_node.records import index_migrated

            index_migrated(store)
        return store
    except OSError as error:
        raise StorageError(
            f"data_dir: cannot use {config.data_dir}: {error.strerror}. Run as the user who owns "
            "it, or choose another folder."
        ) from error
    except sa.exc.DBAPIError as error:
        raise StorageError(f"Cannot open the database: {error.orig}") from error


def is_disk_full(store: Store, config: Config) -> bool:
    return store.spool.free_bytes() < config.housekeeping.min_free_gb * 1e9


def reachable_peer(config: Config, name: str) -> Peer:
    peer = config.peer(name)
    if peer is None or not peer.is_reachable:
        known = ", ".join(peer.name for peer in config.peers if peer.is_reachable)
        raise StorageError(f"{name} is no peer with a port or url. Peers: {known or 'none'}.")
    return peer


def ask_peer(config: Config, peer: Peer) -> Echo:
    from dicom_node.network.destinations import destination
    from dicom_node.network.outgoing import PeerError

    target, problem, started = destination(config, peer), None, time.perf_counter()
    try:
        target.echo()
    except PeerError as error:
        problem = str(error)
    return Echo(problem, 1000 * (time.perf_counter() - started))


def check_peer(store: Store, config: Config, peer: Peer) -> Echo:
    """Asks the peer whether it is there, and keeps the answer for status and for the sender."""
    echo = ask_peer(config, peer)
    if echo.problem:
        peers.unreachable(store, peer.name, echo.problem, config.delivery.longest_wait_s)
    else:
        peers.reached(store, peer.name)
    return echo


@dataclass(frozen=True)
class Operations:
    store: Store
    config: Config
    actor: str
    """Who the audit trail names."""

    def status(self) -> status.Status:
        """Lists every configured peer, and any other for which results are still waiting."""
        found = status.status(self.store)
        listed = {peer.name: status.PeerStatus() for peer in self.config.peers}
        for name, peer in found.peers.items():
            if name in listed:
                listed[name] = peer
            elif peer.pending or peer.uncommitted or peer.failed:
                listed[name] = replace(peer, problem="no longer in the configuration")
        return replace(found, peers=listed)

    def retry(self, job_id: int) -> None:
        """Runs a held or failed job again, or tries a finished job's open deliveries now."""
        if history.get_job(self.store, job_id).state != "analysed":
            jobs.retry(self.store, job_id, self.actor)
        elif not outbox.retry_failed(self.store, self.actor, job_id):
            deliveries = history.job_detail(self.store, job_id).deliveries
            gone = {x.peer for x in deliveries if x.state in OPEN_DELIVERIES}
            if gone := gone - roster.recorded(self.store).keys():
                raise StorageError(
                    f"Job {job_id} waits for {', '.join(sorted(gone))}, which is no longer in the "
                    "configuration. Put it back, or send the results elsewhere and dismiss these."
                )
            raise StorageError(f"Job {job_id} has nothing to retry. Resend or re-analyse it.")

    def retry_deliveries(self) -> int:
        return outbox.retry_failed(self.store, self.actor)

    def dismiss(self, job_id: int, peer: str | None = None) -> None:
        jobs.dismiss(self.store, history.get_job(self.store, job_id).id, self.actor, peer)

    def dismiss_peer(self, name: str) -> int:
        return jobs.dismiss_peer(self.store, name, self.actor)

    def open_deliveries(self, name: str) -> int:
        peer = status.status(self.store).peers.get(name, status.PeerStatus())
        return peer.pending + peer.uncommitted + peer.failed

    def resend(self, job_id: int, to: Sequence[str] = ()) -> int:
        """To the named peers, else to the job's own, else to those with `send_results`."""
        require_known_names(self.store, self.config, self.actor)
        job = history.get_job(self.store, job_id)
        names = tuple(self.peer(name).name for name in to) or tuple(job.destinations) or None
        destinations = self.config.destinations(names)
        # A hand measurement is no part of a study's report, and what left as a run does so again.
        for name, kinds in self.config.destinations(names, "run").items():
            as_run = job.origin == "measure" or STUDY not in job.destinations.get(name, [STUDY])
            if as_run and kinds:
                # A run's own objects are the software's, and may hold what a person has rejected.
                destinations[name] = ("study",) if job.reviewed_by else kinds
        if not destinations:
            raise StorageError("There is no peer to send to. Name one, or set `send_results`.")
        return outbox.resend(self.store, job_id, destinations, self.actor)

    def reanalyse(self, job_id: int, send: bool = True) -> int:
        """Makes new objects that name their predecessors, for the peers that the job had."""
        require_known_names(self.store, self.config, self.actor)
        job = history.get_job(self.store, job_id)
        destinations = self.config.destinations(tuple(job.destinations)) if send else {}
        order = Order("reanalysis", jobs.LIVE, destinations)
        return jobs.reanalyse(self.store, job_id, order, self.actor)

    def measure(
        self, job_id: int, frame_index: int | None = None, box: Sequence[float] | None = None
    ) -> int:
        """Analyses the job's run at a chosen frame or box, as a new job that is not sent."""
        order = Order("measure", jobs.INTERACTIVE, {}, frame_index, box)
        return jobs.reanalyse(self.store, history.get_job(self.store, job_id).id, order, self.actor)

    def submit(self, partial: Path) -> int:
        """Queues a DICOM file or a picture in the spool's `partial/`, as a job that is not sent.

        The caller removes the file if it remains.
        """
        from dicom_node.reading.header import read_header
        from dicom_node.service.intake import describe
        from engine.errors import UnreadableError

        try:
            instance = describe(read_header(partial))
        except UnreadableError:
            # A picture, or a bad file: the worker tells which, and records why.
            instance = intake.Instance("", label="upload", frames=1)
        study_uid = instance.study_uid or f"2.25.{uuid.uuid4().int}"
        instance = replace(instance, study_uid=study_uid, size_bytes=partial.stat().st_size)
        order = Order("upload", jobs.INTERACTIVE)
        return intake.admit(self.store, instance, self.actor, partial, order).job_id

    def erase_patient(self, patient_id: str, issuer: str | None = None) -> erasure.Erased:
        from dicom_node.service.intake import whose

        backup_dir = self.config.housekeeping.backup_dir
        return erasure.erase_patient(self.store, patient_id, self.actor, issuer, backup_dir, whose)

    def erase_run(self, job_id: int) -> erasure.Erased:
        job, backup_dir = history.get_job(self.store, job_id), self.config.housekeeping.backup_dir
        return erasure.erase_run(self.store, job.id, self.actor, backup_dir)

    def echo(self, name: str) -> Echo:
        echo = check_peer(self.store, self.config, self.peer(name))
        self.note("echo", detail=f"{name}: {echo.problem or 'answered'}")
        return echo

    def reload(self, path: Path) -> dict[str, str | None]:
        """Has every running node read its file again; returns each one's problem, or None."""
        load_config(path)
        self.note("reload")
        nodes.ask_to_reload(self.store)
        deadline = time.monotonic() + RELOAD_WAIT_S
        while True:
            running = status.running_nodes(self.store)
            if not any(node.reload_wanted for node in running) or time.monotonic() > deadline:
                return {
                    node.name: "it did not answer" if node.reload_wanted else node.reload_problem
                    for node in running
                }
            time.sleep(0.05)

    def note(self, action: str, job_id: int | None = None, detail: str = "") -> None:
        """Adds to the audit trail. `detail` must hold no patient data."""
        audit.note(self.store, self.actor, action, job_id, detail)

    def peer(self, name: str) -> Peer:
        return reachable_peer(self.config, name)
