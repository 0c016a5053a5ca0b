"""What the node's commands share: options, errors and output."""

import getpass
import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicom_node.terminal import printable

if TYPE_CHECKING:
    from dicom_node.config import Config
    from dicom_node.service.operations import Operations

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        help="The configuration file. Default: $ANGIONODE_CONFIG, "
        "else ~/.config/angionode/angionode.toml if there is one.",
        show_default=False,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobArgument = Annotated[int, typer.Argument(metavar="JOB", help="The job's number.")]


def fail(message: object) -> typer.Exit:
    typer.secho(printable(message, keep="\n"), err=True, fg="red")
    return typer.Exit(1)


@contextmanager
def plain_errors() -> Iterator[None]:
    from dicom_node.config import ConfigError
    from storage.errors import StorageError

    try:
        yield
    except (ConfigError, StorageError) as error:
        raise fail(error) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise fail(f"{error.filename}: {error.strerror}" if error.filename else error) from None


@contextmanager
def database_errors() -> Iterator[None]:
    from sqlalchemy.exc import OperationalError

    try:
        yield
    except OperationalError as error:
        raise fail(f"The database cannot be used: {error.orig}") from None


def has_run(config: "Config") -> bool:
    return (config.data_dir / "runs").exists()


def config_of_node(config_file: Path | None, *, creates: bool = False) -> "Config":
    from dicom_node.config import config_path, load_config

    config = load_config(config_path(config_file), routes=False)
    if not creates and not has_run(config):
        raise fail(f"No node has run in {config.data_dir}. Name its file with --config.")
    return config


@contextmanager
def administration(config_file: Path | None, *, creates: bool = False) -> Iterator["Operations"]:
    from dicom_node.service.operations import Operations, open_store

    with plain_errors(), database_errors():
        config = config_of_node(config_file, creates=creates)
        with closing(open_store(config)) as store:
            yield Operations(store, config, f"command line ({_user()})")


def print_json(value: Any) -> None:
    typer.echo(json.dumps(_plain(value), indent=2))


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if hasattr(value, "__dataclass_fields__"):
        return _plain(vars(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
