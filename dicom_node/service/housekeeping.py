"""The node's chores: retention, orphans, the worklist, checking on peers, and the daily backup."""

from collections.abc import Callable
from datetime import UTC, timedelta

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from dicom_node.config import Config
from dicom_node.service.operations import check_peer
from storage import audit, backup, erasure, retention
from storage.records import worklist
from storage.schema import now
from storage.spool import remove
from storage.store import Store

BACKUP_NAME = "angionode-%Y-%m-%d"

log = structlog.get_logger()

Chore = Callable[[Store, Config], None]


def retain(store: Store, config: Config) -> None:
    settings = config.housekeeping
    # Making room starts at twice the level at which objects are refused.
    free_bytes = int(2 * settings.min_free_gb * 1e9)
    max_bytes = int(settings.max_stored_gb * 1e9) if settings.max_stored_gb else None
    keep = timedelta(days=settings.keep_days)
    if removed := retention.apply_retention(store, keep, free_bytes, max_bytes):
        log.info("retention", runs_removed=removed)


def sweep(store: Store, config: Config) -> None:
    if removed := retention.sweep_orphans(store):
        log.info("orphans", removed=removed)
    for folder in erasure.finish(store, config.housekeeping.backup_dir)[1]:
        log.error("cannot erase from a backup", folder=str(folder))


def order_worklist(store: Store, _: Config) -> None:
    worklist.file_changes(store)


def echo_peers(store: Store, config: Config) -> None:
    for peer in config.peers:
        if peer.is_reachable and (problem := check_peer(store, config, peer).problem):
            log.warning("peer unavailable", peer=peer.name, reason=problem)


def back_up_daily(store: Store, config: Config) -> None:
    folder = config.housekeeping.backup_dir
    if folder is None or (target := folder / now().strftime(BACKUP_NAME)).exists():
        return
    for unfinished in folder.glob(f"{backup.DAILY}.partial"):
        remove(unfinished)
    backup.back_up(store, target)
    audit.note(store, "housekeeping", "backup", detail=str(target))
    log.info("backup", folder=str(target))
    # One that a wrong clock dated ahead must not push out today's.
    past = [path for path in sorted(folder.glob(backup.DAILY)) if path <= target]
    for old in past[: -config.housekeeping.backups_kept]:
        remove(old)


class Housekeeping:
    def __init__(self, store: Store, current_config: Callable[[], Config]) -> None:
        self._store, self._config = store, current_config
        # A chore that is late, after a suspend or behind a busy machine, still runs, and once.
        self.scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None}
        )

    def start(self) -> None:
        self._every(retain, 1)
        self._every(order_worklist, 1)
        self._every(sweep, 60)
        self._every(back_up_daily, 60)
        self.scheduler.start()
        self.follow_config()

    def follow_config(self) -> None:
        if minutes := self._config().housekeeping.echo_minutes:
            self._every(echo_peers, minutes, first_after_s=min(60 * minutes, 30))
        elif self.scheduler.get_job(echo_peers.__name__):
            self.scheduler.remove_job(echo_peers.__name__)

    def follow_clock(self) -> None:
        """The scheduler goes by the clock, and would wait for as long as that was set back."""
        for job in self.scheduler.get_jobs():
            if job.next_run_time > now() + job.trigger.interval + timedelta(minutes=1):
                job.modify(next_run_time=now())

    def stop(self) -> None:
        if self.scheduler.running:
            self.scheduler.shutdown(wait=False)

    def _every(self, chore: Chore, minutes: float, first_after_s: float = 1) -> None:
        self.scheduler.add_job(
            self._do,
            "interval",
            [chore],
            id=chore.__name__,
            replace_existing=True,
            seconds=60 * minutes,
            next_run_time=now() + timedelta(seconds=first_after_s),
        )

    def _do(self, chore: Chore) -> None:
        try:
            chore(self._store, self._config())
        except Exception:
            log.exception("chore failed", chore=chore.__name__)
