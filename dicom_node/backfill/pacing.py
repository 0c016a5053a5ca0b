"""Holds a backfill back until the node has room, so that an archive of any size passes through."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from dicom_node.backfill.archive import SetUpError
from dicom_node.config import Config
from storage import retention
from storage.queue import backfills, nodes
from storage.store import Store

POLL_S = 0.2
OBJECTS_A_RUN = 5


@dataclass
class Pace:
    store: Store
    config: Config
    studies_a_minute: float
    max_queued: int
    reserve_gb: float
    by_move: bool
    _next_start: float = 0

    def wait(self, say: Callable[[str], None]) -> None:
        """Returns when the next study may be fetched."""
        while reason := self._why_not_now():
            say(reason)
            time.sleep(POLL_S)
        time.sleep(max(self._next_start - time.monotonic(), 0))
        self._next_start = time.monotonic() + 60 / self.studies_a_minute

    def _why_not_now(self) -> str | None:
        running = nodes.alive(self.store)
        if self.by_move and not any(node.details.get("address") for node in running):
            return "waiting for a node to receive: start `angionode serve`"
        queued, unsent = backfills.unfinished_jobs(self.store), backfills.unsent_results(self.store)
        has_disk = self._make_room()
        if queued >= self.max_queued or (queued and not has_disk):
            if not any(node.details.get("workers") for node in running):
                return "waiting for a worker: start `angionode serve`"
            return "waiting for the queue to drain"
        if unsent >= OBJECTS_A_RUN * self.max_queued or (unsent and not has_disk):
            return "waiting for results to be delivered"
        # The last job may have ended since the disk was looked at.
        if not has_disk and not self._make_room():
            raise SetUpError(
                f"Less than {self._reserve_bytes() / 1e9:g} GB is free in {self.config.data_dir}, "
                "which is kept for live runs. Make room, or lower --reserve-gb."
            )
        return None

    def _make_room(self) -> bool:
        quota_gb = self.config.housekeeping.max_stored_gb
        # Stays clear of the levels at which retention would remove live runs.
        max_bytes = int(0.8 * quota_gb * 1e9) if quota_gb else None
        retention.remove_backfilled(self.store, self._reserve_bytes(), max_bytes)
        return self.store.spool.free_bytes() >= self._reserve_bytes()

    def _reserve_bytes(self) -> int:
        return int(1e9 * max(self.reserve_gb, 3 * self.config.housekeeping.min_free_gb))
