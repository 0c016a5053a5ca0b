"""What the serving nodes of one store must agree on: who they are, and who their peers are."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from urllib.parse import urlsplit

from dicom_node.config import Config, Peer
from storage import presence, status
from storage.errors import StorageError
from storage.queue import roster
from storage.queue.roster import Address
from storage.store import Store


def address_of(peer: Peer) -> Address:
    if not peer.url:
        return Address(str(peer.ae_title), f"{peer.host}:{peer.port or ''}".lower())
    parts = urlsplit(str(peer.url))
    return Address(parts.path, parts.netloc.rpartition("@")[2].lower())


def roster_of(config: Config) -> dict[str, Address]:
    return {peer.name: address_of(peer) for peer in config.peers}


def mark_of(config: Config) -> str:
    """Equal for nodes that send to the same peers under the same names."""
    called = sorted((peer.name, *address_of(peer)) for peer in config.peers if peer.is_reachable)
    return hashlib.sha256(repr(called).encode()).hexdigest()[:12]


def sole_right(store: Store) -> AbstractContextManager[None]:
    """On SQLite, one node serves."""
    if not store.is_sqlite:
        return nullcontext()
    return presence.alone_in(
        store.spool.root,
        f"Another node is serving from {store.spool.root}. Stop it, or choose another data_dir.",
    )


def why_at_odds(store: Store, config: Config, name: str) -> str | None:
    others = [] if store.is_sqlite else status.running_nodes(store)
    for node in others:
        if node.name != name and node.details.get("peers") not in (None, mark_of(config)):
            return f"its peers differ from those of {node.name}, which shares the database"
    return None


def settle(store: Store, config: Config, name: str, edited: Mapping[str, str]) -> str | None:
    """Has the store follow this node's peers once all nodes agree. Until then, says why not."""
    problem = why_at_odds(store, config, name)
    if not problem and roster.recorded(store) != roster_of(config):
        roster.follow(store, roster_of(config), name, edited)
    return problem


def require_known_names(store: Store, config: Config, actor: str) -> None:
    """For a command that names peers by a file which may have changed since a node last read it."""
    if roster.needs_renaming(store, roster_of(config)):
        if any(node.details["address"] for node in status.running_nodes(store)):
            raise StorageError("The peers' names have changed. Run `angionode reload` first.")
        roster.follow(store, roster_of(config), actor)
