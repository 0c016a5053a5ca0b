"""The files. Every name is made here, at random: no sender's text ever forms a path.

A file or folder is written under `partial/`, and moves to `runs/` or `results/` once it is on disk.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AREAS = ("partial", "runs", "results")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_private(path: Path) -> Path:
    path.touch(mode=0o600, exist_ok=False)
    return path


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


class Spool:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for area in AREAS:
            (root / area).mkdir(mode=0o700, exist_ok=True)

    def path(self, name: str) -> Path:
        return self.root / name

    def partial(self, owner: str, suffix: str = "") -> Path:
        """An unused path to write to, which `discard_partial(owner)` finds after a crash."""
        return self.root / "partial" / f"{uuid.uuid4().hex}-{_tag(owner)}{suffix}"

    def sign_of_life(self, owner: str) -> Path:
        """The file that a node holds while it runs; see `storage.presence`."""
        return self.root / f"running-{_tag(owner)}"

    def discard_partial(self, owner: str) -> None:
        for path in self.root.glob(f"partial/*-{_tag(owner)}*"):
            remove(path)

    def partial_for_job(self, owner: str, job_id: int) -> Path:
        """An empty folder for a job's results, which `discard_jobs` finds wherever it is left."""
        folder = self.partial(owner, f"-job{job_id}")
        folder.mkdir(mode=0o700)
        return folder

    def discard_jobs(self, job_ids: Collection[int]) -> None:
        endings = tuple(f"-job{job_id}" for job_id in job_ids)
        for name in [name for name in self.names() if name.endswith(endings)]:
            remove(self.path(name))

    def keep(self, partial: Path) -> str:
        """Puts a run's file, or a folder of results, durably in place, and returns its name."""
        is_folder = partial.is_dir()
        if is_folder:
            # Together they share the file system's commits.
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(sync, [*partial.iterdir(), partial]))
        else:
            sync(partial)
        name = f"{'results' if is_folder else 'runs'}/{partial.name[:2]}/{partial.name}"
        shelf = self.path(name).parent
        if not shelf.is_dir():
            shelf.mkdir(mode=0o700, exist_ok=True)
            sync(shelf.parent)
        partial.rename(self.path(name))
        sync(shelf)
        return name

    def add(self, partial: Path, name: str) -> None:
        """Moves a partial folder's files durably into a kept folder."""
        for path in list(partial.iterdir()):
            sync(path)
            path.replace(self.path(name) / path.name)
        sync(self.path(name))

    def names(self) -> Iterator[str]:
        for pattern in ("partial/*", "runs/*/*", "results/*/*"):
            for path in self.root.glob(pattern):
                yield path.relative_to(self.root).as_posix()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free


def _tag(owner: str) -> str:
    return hashlib.sha256(owner.encode()).hexdigest()[:8]
