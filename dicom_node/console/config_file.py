"""Changes to peers and AE titles, made in the configuration file and told to the audit trail.

A form also says what it showed (`was`). Only what the visitor changed from that is written, so a
hand edit or a colleague's change in the meantime stands.
"""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

from dicom_node.config import Config, ConfigError, load_config, parse_config
from dicom_node.config.editing import Document
from dicom_node.config.settings import Peer
from dicom_node.console.files import replace_text
from dicom_node.service.node import Node

Values = dict[str, Any]

AUDITED = (
    *("name", "ae_title", "host", "port", "url"),
    *("may_call", "send_results", "objects", "deliver", "tls", "commitment"),
)
_editing = threading.Lock()


def add_peer(node: Node, actor: str, values: Values) -> None:
    def edit(document: Document, _config: Config) -> None:
        document.append("peers", {key: x for key, x in values.items() if _says_more(key, x)})

    _, after = _apply(node, actor, edit, lambda _, after: _holds(after.peers[-1], values))
    node.operations(actor).note("peer added", detail=_described(after.peers[-1]))


def change_peer(node: Node, actor: str, name: str, values: Values, was: Values) -> None:
    """Changes these keys of the named peer. A value of None removes its key."""
    changed = _changed(values, was)

    def edit(document: Document, config: Config) -> None:
        index = _index(config, name)
        peer = config.peers[index]
        _refuse_overwriting(peer, changed, was)
        writes = {key: x for key, x in changed.items() if _plain(x) != _plain(getattr(peer, key))}
        # Rules know a peer by name, so it outlasts a new AE title.
        named = writes.pop("name", None) or name
        if named != name or "ae_title" in writes:
            writes["name"] = named
        for key, value in writes.items():
            document.set("peers", index, key, value)

    def has_effect(before: Config, after: Config) -> bool:
        return _holds(after.peers[_index(before, name)], changed)

    before, after = _apply(node, actor, edit, has_effect, {name: changed.get("name") or name})
    index = _index(before, name)
    detail = _differences(before.peers[index], after.peers[index], AUDITED)
    node.operations(actor).note("peer changed", detail=f"{name}: {detail}")


def remove_peer(node: Node, actor: str, name: str) -> None:
    def edit(document: Document, config: Config) -> None:
        document.remove("peers", _index(config, name))

    def has_effect(before: Config, after: Config) -> bool:
        # The environment names peers by position: one's password must not pass to the next.
        return after.peers == tuple(peer for peer in before.peers if peer.name != name)

    before, _ = _apply(node, actor, edit, has_effect)
    detail = _described(before.peers[_index(before, name)])
    node.operations(actor).note("peer removed", detail=detail)


def change_titles(node: Node, actor: str, values: Values, was: Values) -> None:
    changed = _changed(values, was)

    def edit(document: Document, config: Config) -> None:
        _refuse_overwriting(config.listen, changed, was)
        for key, value in changed.items():
            if _plain(value) != _plain(getattr(config.listen, key)):
                document.set("listen", None, key, value or None)

    before, after = _apply(node, actor, edit, lambda _, after: _holds(after.listen, changed))
    detail = _differences(before.listen, after.listen, tuple(values))
    node.operations(actor).note("titles changed", detail=detail)


def _plain(value: Any) -> Any:
    return sorted(set(value)) if isinstance(value, list | tuple | frozenset) else value


def _changed(values: Values, was: Values) -> Values:
    return {key: x for key, x in values.items() if key not in was or _plain(x) != _plain(was[key])}


def _holds(table: object, values: Values) -> bool:
    return all(x is None or _plain(getattr(table, key)) == _plain(x) for key, x in values.items())


def _refuse_overwriting(table: object, changed: Values, was: Values) -> None:
    for key in changed.keys() & was.keys():
        if _plain(getattr(table, key)) not in (_plain(was[key]), _plain(changed[key])):
            raise ConfigError(
                f"Nothing was saved: {key} has meanwhile been changed to {_text(table, key)}. "
                "If that was done in the file, run `angionode reload`. Then open this page again."
            )


def _text(table: object, key: str) -> str:
    return json.dumps(_plain(getattr(table, key)), ensure_ascii=False)


def _described(peer: Peer) -> str:
    given = (key for key in AUDITED[1:] if getattr(peer, key) is not None)
    return f"{peer.name}: " + ", ".join(f"{key} = {_text(peer, key)}" for key in given)


def _differences(old: object, new: object, keys: tuple[str, ...]) -> str:
    texts = ((key, _text(old, key), _text(new, key)) for key in keys)
    return ", ".join(f"{key} from {a} to {b}" for key, a, b in texts if a != b) or "no change"


def _says_more(key: str, value: Any) -> bool:
    """Whether it differs from what leaving the key out would mean."""
    return value is not None and _plain(value) != _plain(Peer.model_fields[key].default)


def _index(config: Config, name: str) -> int:
    for index, peer in enumerate(config.peers):
        if peer.name == name:
            return index
    raise ConfigError(f"The configuration file has no peer called {name}.")


def _apply(
    node: Node,
    actor: str,
    edit: Callable[[Document, Config], None],
    has_effect: Callable[[Config, Config], bool],
    edited: Mapping[str, str] = {},
) -> tuple[Config, Config]:
    """The file and the running node both change, or neither does. Gives the old and the new."""
    path = node.config_path
    with _editing:
        config = load_config(path)
        before = path.read_bytes().decode() if path.exists() else ""
        document = Document(before)
        edit(document, config)
        after = str(document)
        try:
            changed = parse_config(after.removeprefix("\ufeff"), path)
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{path}: ", "")) from error
        if not has_effect(config, changed):
            raise ConfigError("An ANGIONODE_ environment variable overrides this. Change it first.")
        try:
            replace_text(path, after)
        except OSError as error:
            raise ConfigError(f"The node cannot write {path}: {error.strerror}.") from error
        try:
            node.reload(actor, edited)
        except ConfigError:
            replace_text(path, before)
            raise
    return config, changed
