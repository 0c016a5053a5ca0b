"""One node: a receiver, supervised workers, a sender for each peer, and housekeeping."""

import os
import socket
import threading
import time
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import structlog
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config import Config, ConfigError, load_config
from dicom_node.network import tls
from dicom_node.service.housekeeping import Housekeeping
from dicom_node.service.loop import Loop
from dicom_node.service.operations import Operations, is_disk_full, open_store
from dicom_node.service.receiver import Receiver
from dicom_node.service.sender import Sender
from dicom_node.service.supervisor import Supervisor
from storage import audit
from storage.queue import jobs, nodes, outbox, peers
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
        self._last_beat: tuple[float, dict[str, Any]] | None = None
        self._reloading = threading.Lock()

    def __enter__(self) -> Self:
        self.store.spool.discard_partial(self.name)
        nodes.leave(self.store, self.name)
        jobs.recover(self.store, self.name)
        outbox.release(self.store, self.name)
        peers.end_back_off(self.store)
        audit.note(self.store, self.name, "start")
        self._tick()
        self._heart.start()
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
        loops = [self._heart, *(sender.loop for sender in self._senders.values())]
        for loop in loops:
            loop.stop()
        for loop in loops:
            loop.join(deadline)
        with suppress(SQLAlchemyError):
            outbox.release(self.store, self.name)
            nodes.leave(self.store, self.name)
            audit.note(self.store, self.name, "stop")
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
        """None when the node can take a run and analyse it."""
        if is_disk_full(self.store, self.config):
            return "the disk is full"
        if self._supervisors and not any(supervisor.engine for supervisor in self._supervisors):
            return self._supervisors[0].problem or "the model is loading"
        return None

    def reload(self, actor: str) -> None:
        """Takes the file as it is now, or raises ConfigError and changes nothing."""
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
            self.config = config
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

    def _start_senders(self) -> None:
        for peer in self.config.peers:
            if peer.is_reachable and peer.name not in self._senders:
                self._senders[peer.name] = Sender(self.store, self._config, self.name, peer.name)
                self._senders[peer.name].loop.start()

    def _tick(self) -> bool:
        engines = [supervisor.engine for supervisor in self._supervisors if supervisor.engine]
        details = self._address() | {"model": None, "device": None} | next(iter(engines), {})
        details |= {"workers": len(engines), "problem": self.why_not_ready()}
        beat_at, told = self._last_beat or (0.0, None)
        if details != told or time.monotonic() > beat_at + nodes.HEARTBEAT_S:
            nodes.beat(self.store, self.name, details)
            self._last_beat = (time.monotonic(), details)
            jobs.recover(self.store)
        if nodes.is_asked_to_reload(self.store, self.name):
            nodes.answer_reload(self.store, self.name, self.try_reload(self.name))
        return False

    def _address(self) -> dict[str, Any]:
        listen = self.config.listen
        address = f"{listen.host}:{self.receiver.port}" if self.receiver else None
        return {"ae_title": listen.ae_title if self.receiver else None, "address": address}
