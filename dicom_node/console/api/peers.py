"""Peers and the node's own AE titles. Changes go to the configuration file and apply at once."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import Field

from dicom_node.config.values import AETitle, Host, OneOrMore
from dicom_node.console import config_file
from dicom_node.console.api.shapes import Body, Done, Shape
from dicom_node.console.visit import Visit
from dicom_node.results.kinds import Deliver, StudyKind
from dicom_node.terminal import counted

WAS = "The values that the change started from. Those that are the same here are left alone."

router = APIRouter(tags=["Peers"])


class PeerSettings(Body):
    """The keys of `[[peers]]`. When changing a peer, those left out stay as they are."""

    name: str | None = None
    ae_title: AETitle
    host: Host
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    may_call: bool | None = None
    send_results: bool | None = None
    objects: Annotated[list[StudyKind], Field(min_length=1), OneOrMore] | None = None
    deliver: Deliver | None = None
    tls: bool | None = None
    commitment: bool | None = None


class PeerChange(PeerSettings):
    was: PeerSettings | None = Field(None, description=WAS)


class Peer(Shape):
    name: str
    ae_title: str | None
    host: str | None
    port: int | None
    url: str | None
    may_call: bool
    send_results: bool
    objects: list[StudyKind]
    deliver: Deliver
    tls: bool
    commitment: bool


class Titles(Body):
    ae_title: AETitle
    aliases: list[AETitle] = Field(default_factory=list)


class TitlesChange(Titles):
    was: Titles | None = Field(None, description=WAS)


@router.get("/peers", response_model=list[Peer])
def list_peers(visit: Visit) -> Any:
    """As configured, without credentials. Their state is in /api/status."""
    return visit.node.config.peers


@router.post("/peers", status_code=201)
def add_peer(visit: Visit, peer: PeerSettings) -> Done:
    """Adds a DICOM peer."""
    config_file.add_peer(visit.node, visit.actor, peer.model_dump(exclude_unset=True))
    return Done(message=f"Saved {peer.name or peer.ae_title}.")


@router.put("/peers")
def change_peer(visit: Visit, name: str, peer: PeerChange) -> Done:
    """Changes the DICOM peer of this name."""
    values = peer.model_dump(exclude_unset=True)
    was = values.pop("was", None) or {}
    config_file.change_peer(visit.node, visit.actor, name, values, was)
    return Done(message=f"Saved {name}.")


@router.delete("/peers")
def remove_peer(visit: Visit, name: str, waiting: Literal["keep", "dismiss"] | None = None) -> Done:
    """Removes the peer of this name. If results wait for it, `waiting` must say what of them."""
    if not waiting and (count := visit.operations.open_deliveries(name)):
        raise HTTPException(
            409,
            f"{name} has yet to get {counted(count, 'object')}. Say whether to keep or dismiss "
            "them, with waiting=keep or waiting=dismiss.",
        )
    config_file.remove_peer(visit.node, visit.actor, name)
    if waiting == "dismiss":
        visit.operations.dismiss_peer(name)
    return Done(message=f"Removed {name}.")


@router.post("/peers/echo")
def echo(visit: Visit, name: str) -> Done:
    """Asks the peer whether it is there. 502 gives the reason when it is not."""
    reply = visit.operations.echo(name)
    if reply.problem:
        raise HTTPException(502, f"{name}: {reply.problem}")
    return Done(message=f"{name} answered in {reply.milliseconds:.0f} ms.")


@router.put("/titles")
def change_titles(visit: Visit, titles: TitlesChange) -> Done:
    """Changes the AE titles that the node answers to."""
    values = titles.model_dump()
    was = values.pop("was") or {}
    config_file.change_titles(visit.node, visit.actor, values, was)
    listen = visit.node.config.listen
    return Done(message=f"The node answers to {', '.join((listen.ae_title, *listen.aliases))}.")
