"""Peers and the node's own AE titles. Changes go to the configuration file and apply at once."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import Field

from dicom_node.config.values import AETitle, Host, OneOrMore
from dicom_node.console import config_file
from dicom_node.console.api.shapes import Body, Done, Shape
from dicom_node.console.visit import Visit
from dicom_node.results.kinds import Kind

router = APIRouter(tags=["Peers"])


class PeerSettings(Body):
    """The keys of `[[peers]]`. When changing a peer, those left out stay as they are."""

    name: str | None = None
    ae_title: AETitle
    host: Host
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    may_call: bool | None = None
    send_results: bool | None = None
    objects: Annotated[list[Kind], Field(min_length=1), OneOrMore] | None = None
    tls: bool | None = None
    commitment: bool | None = None


class Peer(Shape):
    name: str
    ae_title: str | None
    host: str | None
    port: int | None
    url: str | None
    may_call: bool
    send_results: bool
    objects: list[Kind]
    tls: bool
    commitment: bool


class Titles(Body):
    ae_title: AETitle
    aliases: list[AETitle] = Field(default_factory=list)


@router.get("/peers", response_model=list[Peer])
def list_peers(visit: Visit) -> Any:
    """As configured, without credentials. Their state is in /api/status."""
    return visit.node.config.peers


@router.post("/peers", status_code=201)
def add_peer(visit: Visit, peer: PeerSettings) -> Done:
    """Adds a DICOM peer."""
    config_file.save_peer(visit.node, visit.actor, peer.model_dump(exclude_unset=True))
    return _saved(visit, "peer added", peer.name or peer.ae_title, peer)


@router.put("/peers")
def change_peer(visit: Visit, name: str, peer: PeerSettings) -> Done:
    """Changes the DICOM peer of this name."""
    config_file.save_peer(visit.node, visit.actor, peer.model_dump(exclude_unset=True), name)
    return _saved(visit, "peer changed", name, peer)


@router.delete("/peers")
def remove_peer(visit: Visit, name: str) -> Done:
    """Removes the peer of this name."""
    config_file.remove_peer(visit.node, visit.actor, name)
    visit.operations.note("peer removed", detail=name)
    return Done(message=f"Removed {name}.")


@router.post("/peers/echo")
def echo(visit: Visit, name: str) -> Done:
    """Asks the peer whether it is there. 502 gives the reason when it is not."""
    reply = visit.operations.echo(name)
    if reply.problem:
        raise HTTPException(502, f"{name}: {reply.problem}")
    return Done(message=f"{name} answered in {reply.milliseconds:.0f} ms.")


@router.put("/titles")
def change_titles(visit: Visit, titles: Titles) -> Done:
    """Changes the AE titles that the node answers to."""
    config_file.save_titles(visit.node, visit.actor, titles.ae_title, titles.aliases)
    in_force = ", ".join((titles.ae_title, *titles.aliases))
    visit.operations.note("titles changed", detail=in_force)
    return Done(message=f"The node answers to {in_force}.")


def _saved(visit: Visit, action: str, name: str, peer: PeerSettings) -> Done:
    settings = peer.model_dump(exclude_none=True)
    detail = ", ".join(f"{key} = {value}" for key, value in settings.items())
    visit.operations.note(action, detail=f"{name}: {detail}")
    return Done(message=f"Saved {name}.")
