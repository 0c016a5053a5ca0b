"""Changes to peers and AE titles, made in the configuration file with its comments kept."""

import threading
import uuid
from collections.abc import Callable
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from dicom_node.config import Config, ConfigError, load_config, parse_config
from dicom_node.config.settings import Peer
from dicom_node.console.files import replace_text
from dicom_node.service.node import Node

_REMOVED = uuid.uuid4().hex
"""Marks a table's heading for removal: tomlkit would take the comments below it along."""
_editing = threading.Lock()


def save_peer(node: Node, actor: str, values: dict[str, Any], name: str | None = None) -> None:
    """Adds a peer, or changes these keys of the named one. A value of None removes its key."""

    def edit(document: Any, config: Config) -> None:
        if name is None:
            peers = document.setdefault("peers", tomlkit.aot())
            entry = tomlkit.table() if isinstance(peers, AoT) else tomlkit.inline_table()
            entry.update({key: value for key, value in values.items() if _says_more(key, value)})
            peers.append(entry)
            return
        entry = _entry(document, config, name)
        # Waiting deliveries and rules know a peer by name, so it outlasts a new AE title.
        named = values.get("name") or name
        implied = named == values.get("ae_title", entry.get("ae_title")) and "name" not in entry
        for key, value in (values | {"name": None if implied else named}).items():
            if key in entry or _says_more(key, value):
                _set(entry, key, value)

    def has_effect(_before: Config, after: Config) -> bool:
        peer = after.peer(values.get("name") or name or values["ae_title"])
        return all(
            value is None or getattr(peer, key, None) == _comparable(value)
            for key, value in values.items()
        )

    _apply(node, actor, edit, has_effect)


def remove_peer(node: Node, actor: str, name: str) -> None:
    def edit(document: Any, config: Config) -> None:
        entry = _entry(document, config, name)
        if isinstance(entry, Table):
            entry.clear()
            entry.comment(_REMOVED)
        else:
            document["peers"].remove(entry)

    def has_effect(before: Config, after: Config) -> bool:
        # The environment names peers by position: one's password must not pass to the next.
        return after.peers == tuple(peer for peer in before.peers if peer.name != name)

    _apply(node, actor, edit, has_effect)


def save_titles(node: Node, actor: str, ae_title: str, aliases: list[str]) -> None:
    def edit(document: Any, _config: Config) -> None:
        listen = document.setdefault("listen", tomlkit.table())
        _set(listen, "ae_title", ae_title)
        _set(listen, "aliases", aliases or None)

    def has_effect(_before: Config, after: Config) -> bool:
        return (after.listen.ae_title, list(after.listen.aliases)) == (ae_title, aliases)

    _apply(node, actor, edit, has_effect)


def _comparable(value: Any) -> Any:
    return set(value) if isinstance(value, list) else value


def _says_more(key: str, value: Any) -> bool:
    """Whether it differs from what leaving the key out would mean."""
    return value is not None and _comparable(value) != Peer.model_fields[key].default


def _entry(document: Any, config: Config, name: str) -> Any:
    for entry, peer in zip(document.get("peers", ()), config.peers, strict=False):
        if peer.name == name:
            return entry
    raise ConfigError(f"The configuration file has no peer called {name}.")


def _set(table: Any, key: str, value: Any) -> None:
    if value is None:
        table.pop(key, None)
    elif key not in table and isinstance(table, Table) and table and not table.is_super_table():
        # Under the heading: appending would put it below the comments about the next table.
        table.trivia.trail += tomlkit.dumps({key: value})
    elif table.get(key) != value:
        table[key] = value


def _apply(
    node: Node,
    actor: str,
    edit: Callable[[Any, Config], None],
    has_effect: Callable[[Config, Config], bool],
) -> None:
    """The file and the running node both change, or neither does."""
    path = node.config_path
    with _editing:
        config = load_config(path)
        before = path.read_bytes().decode() if path.exists() else ""
        document = tomlkit.parse(before.removeprefix("\ufeff").rstrip() + "\n")
        edit(document, config)
        lines = tomlkit.dumps(document).splitlines(keepends=True)
        after = "".join(line for line in lines if _REMOVED not in line)
        try:
            changed = parse_config(after, path)
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{path}: ", "")) from error
        if not has_effect(config, changed):
            raise ConfigError("An ANGIONODE_ environment variable overrides this. Change it first.")
        try:
            replace_text(path, after)
        except OSError as error:
            raise ConfigError(f"The node cannot write {path}: {error.strerror}.") from error
        try:
            node.reload(actor)
        except ConfigError:
            replace_text(path, before)
            raise
