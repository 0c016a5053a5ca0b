"""Replacing a small file so that a crash leaves the old text or the new."""

import os
import shutil
import uuid
from pathlib import Path

from storage.spool import create_private, sync


def replace_text(path: Path, text: str) -> None:
    """Follows a link and keeps the permissions. A new file is private to its folder's owner."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = create_private(path.with_name(f".{path.name}.{uuid.uuid4().hex}"))
    try:
        partial.write_bytes(text.encode())
        if path.exists():
            shutil.copymode(path, partial)
        if os.geteuid() == 0:
            # The node could not read a file of root's.
            like = (path if path.exists() else path.parent).stat()
            os.chown(partial, like.st_uid, like.st_gid)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
