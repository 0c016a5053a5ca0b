"""One node: a receiver, supervised workers, a sender for each peer, and housekeeping."""

import os
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import structlog
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config import Config, ConfigError, load_config
from dicom_node.network import tls
from dicom_node.service import heap, membership, readiness
from dicom_node.service.housekeeping import Housekeeping
from dicom_node.service.loop import Loop
from dicom_node.service.operations import Operations, is_disk_full, open_store
from dicom_node.service.receiver import Receiver
from dicom_node.service.sender import Sender
from dicom_node.service.supervisor import Supervisor, try_model
from storage import audit, clock, erasure, presence, reserve, status
from storage.errors import StorageError
from storage.queue import jobs, nodes, outbox, peers, restore, roster
from storage.store import Bell

DRAIN_S = 20
NEED_A_RESTART = (
    *("data_dir", "database_url", "log_format", "console"),
    *("listen.host", "listen.port", "workers.count"),
)

log = structlog.get_logger()


class Node:
    """Runs within a `with` block. Without `serves` it only analyses, for another node's queue."""

    def __init__(self, config_path: Path, *, serves: bool = True) -> None:
        self.config_path = config_path
        self.config = load_config(config_path)
        """Replaced as a whole by a reload, so read it afresh for each piece of work."""
        self.store = open_store(self.config)
        # Only one process can hold a listening address, so whoever has it may take over at once
        # what an earlier process of that name left behind.
        listen = self.config.listen
        place = f"{listen.host}:{listen.port}" if serves and listen.port else os.getpid()
        self.name = f"{socket.gethostname()}/{place}"
        self.receiver = Receiver(self.store, self._config, self.name) if serves else None
        self._housekeeping = Housekeeping(self.store, self._config) if serves else None
        self._supervisors = [
            Supervisor(self.store, self._config, self.name)
            for _ in range(self.config.workers.count or (0 if serves else 1))
        ]
        self._senders: dict[str, Sender] = {}
        self._heart = Loop("heartbeat", self._tick, Bell())
        # Apart from the heartbeat, as trying a new model may outlast a lease.
        self._reloader = Loop("reload", self._reload_if_asked, Bell())
        self._sign_of_life = ExitStack()
        self._folder_problem: str | None = None
        self._peers_problem: str | None = None
        self._last_beat: tuple[float, dict[str, Any]] | None = None
        self._edited: Mapping[str, str] = {}
        self._agreeing = threading.Lock()
        self._reloading = threading.Lock()

    def __enter__(self) -> Self:
        if self.receiver:
            self._join(self.receiver)
        self.store.spool.discard_partial(self.name)
        self._show_life()
        try:
            erasure.erase_again(self.store, self.config.housekeeping.backup_dir)
        except OSError as error:
            log.error("cannot read the list of erasures in backup_dir", reason=error.strerror)
        nodes.leave(self.store, self.name)
        jobs.recover(self.store, self.name)
        outbox.release(self.store, self.name)
        with self.store.transaction() as db:
            outbox.withhold_superseded(db)
        peers.end_back_off(self.store)
        audit.note(self.store, self.name, "start")
        self._tick()
        self._heart.start()
        self._reloader.start()
        for supervisor in self._supervisors:
            supervisor.loop.start()
        if self.receiver and self._housekeeping:
            self._start_senders()
            self._housekeeping.start()
            self.receiver.start()
            log.info("listening", **self._address())
        return self

    def __exit__(self, *_: object) -> None:
        """Drains: transfers, then analyses, then deliveries end. What remains waits on disk."""
        deadline = time.monotonic() + DRAIN_S
        for supervisor in self._supervisors:
            supervisor.loop.stop()
        if self.receiver and self._housekeeping:
            self._housekeeping.stop()
            self.receiver.stop(deadline)
        for supervisor in self._supervisors:
            supervisor.close(deadline)
        loops = [self._heart, self._reloader, *(sender.loop for sender in self._senders.values())]
        for loop in loops:
            loop.stop()
        for loop in loops:
            loop.join(deadline)
        with suppress(SQLAlchemyError):
            outbox.release(self.store, self.name)
            nodes.leave(self.store, self.name)
            audit.note(self.store, self.name, "stop")
        self._sign_of_life.close()
        self.store.close()
        log.info("stopped")

    def operations(self, actor: str) -> Operations:
        return Operations(self.store, self.config, actor)

    def wait_for_workers(self, timeout_s: float) -> bool:
        """Whether all have loaded the model yet. Raises ConfigError if one cannot."""
        for supervisor in self._supervisors:
            if not supervisor.has_tried.wait(timeout_s):
                return False
            if supervisor.problem:
                raise ConfigError(f"analysis: {supervisor.problem}")
        return True

    def why_not_ready(self) -> str | None:
        """None when the node can take a run and analyse it. It tries to write."""
        return (
            self._why_full()
            or readiness.why_folder_fails(self.store.spool)
            or readiness.why_database_fails(self.store, self.name)
            or self._why_no_worker()
        )

    def reload(self, actor: str, edited: Mapping[str, str] = {}) -> None:
        """Takes the file as it is now, or raises ConfigError and changes nothing.

        `edited` has the new names, by the old, of peers that stay the same whatever has changed.
        """
        with self._reloading:
            config = load_config(self.config_path)
            changed = [
                key
                for key in NEED_A_RESTART
                if attrgetter(key)(config) != attrgetter(key)(self.config)
            ]
            if changed:
                raise ConfigError(f"{', '.join(changed)}: restart the node to change this")
            context = tls.server_context(config)
            if self._supervisors and config.analysis != self.config.analysis:
                try_model(config)
            with self._agreeing:
                self.config, self._edited = config, edited
            self._settle_peers()
            if self.receiver and self._housekeeping:
                self.receiver.server.tls = context
                self._start_senders()
                self._housekeeping.follow_config()
            peers.end_back_off(self.store)
            audit.note(self.store, actor, "reloaded")
            log.info("reloaded", peers=len(config.peers), rules=len(config.rules))

    def try_reload(self, actor: str) -> str | None:
        try:
            self.reload(actor)
        except ConfigError as error:
            log.error("not reloaded", reason=str(error))
            return str(error)
        return None

    def _config(self) -> Config:
        return self.config

    def _join(self, receiver: Receiver) -> None:
        try:
            self._sign_of_life.enter_context(membership.sole_right(self.store))
            if problem := self._settle_peers():
                raise StorageError(f"The node cannot start: {problem}. Give all the same peers.")
            # Also where nothing has changed, to find the results that wait for no peer.
            roster.follow(self.store, membership.roster_of(self.config), self.name)
        except BaseException:
            receiver.server.server_close()
            self._sign_of_life.close()
            self.store.close()
            raise

    def _settle_peers(self) -> str | None:
        with self._agreeing:
            if self.receiver:
                self._peers_problem = membership.settle(
                    self.store, self.config, self.name, self._edited
                )
            return self._peers_problem

    def _start_senders(self) -> None:
        for peer in self.config.peers:
            if peer.is_reachable and peer.name not in self._senders:
                self._senders[peer.name] = Sender(self.store, self._config, self.name, peer.name)
                self._senders[peer.name].loop.start()

    def _why_full(self) -> str | None:
        return "the disk is full" if is_disk_full(self.store, self.config) else None

    def _why_no_worker(self) -> str | None:
        if any(supervisor.engine for supervisor in self._supervisors):
            return None
        if self._supervisors:
            return self._supervisors[0].problem or "the model is loading"
        if any(node.details["workers"] for node in status.running_nodes(self.store)):
            return None
        return "no worker is running"

    def _show_life(self) -> None:
        if self.store.is_sqlite:
            sign = self.store.spool.sign_of_life(self.name)
            # Without it, the heartbeat tells.
            with suppress(OSError):
                self._sign_of_life.enter_context(presence.holding(sign))
                self._sign_of_life.callback(sign.unlink, missing_ok=True)

    def _tick(self) -> bool:
        heap.give_back_unused()
        reserve.spend_if_full(self.config.data_dir)
        beat_at, told = self._last_beat or (0.0, None)
        is_due = told is None or time.monotonic() > beat_at + nodes.HEARTBEAT_S
        if is_due:
            self._folder_problem = readiness.why_folder_fails(self.store.spool)
            if self.store.is_sqlite and self.config.housekeeping.min_free_gb:
                reserve.set_aside(self.config.data_dir)
        engines = [supervisor.engine for supervisor in self._supervisors if supervisor.engine]
        details = self._address() | {"model": None, "device": None} | next(iter(engines), {})
        problem = self._why_full() or self._folder_problem or self._why_no_worker()
        if self.receiver:
            details["peers"] = membership.mark_of(self.config)
        details |= {"workers": len(engines), "problem": self._peers_problem or problem}
        if is_due or details != told:
            restore.set_aside_if_restored(self.store)
            nodes.beat(self.store, self.name, details)
            self._last_beat = (time.monotonic(), details)
            self._follow_clock()
            jobs.recover(self.store)
        if is_due or self._peers_problem:
            self._settle_peers()
        return False

    def _follow_clock(self) -> None:
        if self._housekeeping:
            self._housekeeping.follow_clock()
            waits = self.config.delivery
            if count := clock.catch_up(self.store, waits.longest_wait_s, waits.commitment_wait_s):
                log.warning("the clock went back", waits_ended=count)

    def _reload_if_asked(self) -> bool:
        if nodes.is_asked_to_reload(self.store, self.name):
            nodes.answer_reload(self.store, self.name, self.try_reload(self.name))
        return False

    def _address(self) -> dict[str, Any]:
        listen = self.config.listen
        address = f"{listen.host}:{self.receiver.port}" if self.receiver else None
        return {"ae_title": listen.ae_title if self.receiver else None, "address": address}
