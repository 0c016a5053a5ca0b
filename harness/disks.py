"""A small disk of a test's own, to fill."""

import errno
import os
import subprocess
from contextlib import contextmanager

from harness.programs import missing, program, run


@contextmanager
def small_disk(folder, size_mb=32, inodes=500):
    folder.mkdir()
    options = f"size={size_mb}m,nr_inodes={inodes}"
    command = [program("mount"), "-t", "tmpfs", "-o", options, "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        missing("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)


def fill(disk):
    """Takes every free byte, as another program might. Returns the file that holds them."""
    assert disk.is_mount()
    figures = os.statvfs(disk)
    assert figures.f_blocks * figures.f_frsize <= 64 << 20
    with _until_full(), (disk / "filler").open("ab", buffering=0) as file:
        for _ in range(figures.f_blocks + 1):
            file.write(bytes(figures.f_frsize))
    return disk / "filler"


def use_up_inodes(disk):
    """Returns the folder that holds them."""
    assert disk.is_mount()
    (folder := disk / "inodes").mkdir()
    with _until_full():
        for number in range(min(os.statvfs(disk).f_files, 10_000)):
            (folder / str(number)).touch()
    return folder


@contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        assert error.errno == errno.ENOSPC
    else:
        raise AssertionError("the disk did not fill")
