"""The secret, kept in the data folder for its owner alone."""

import secrets
from pathlib import Path

from dicom_node.console.files import replace_text

SECRET_FILE = "console-secret"


def read_secret(data_dir: Path) -> str:
    """Makes one where there is none, so that an empty secret never signs anyone in."""
    path = data_dir / SECRET_FILE
    return (path.read_text().strip() if path.exists() else "") or renew_secret(data_dir)


def renew_secret(data_dir: Path) -> str:
    secret = secrets.token_hex(24)
    replace_text(data_dir / SECRET_FILE, secret + "\n")
    return secret
