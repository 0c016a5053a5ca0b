"""Who may associate, and what they may send."""

import ipaddress
import socket
from dataclasses import dataclass

from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StorageCommitmentPushModel,
    Verification,
    uid_to_service_class,
)

from dicom_node.config import Config, Peer
from dicom_node.config.values import is_loopback
from dicom_node.network.greeting import BLANK, UNREADABLE
from dicom_node.reading.support import ENHANCED_XA, TRANSFER_SYNTAXES, XA


@dataclass(frozen=True)
class Rejection:
    codes: tuple[int, int, int]
    """Result, source and reason, as in PS3.8 table 9-21."""
    reason: str


BUSY = Rejection((2, 3, 2), "too many associations")


def check_titles(config: Config, calling_ae: str, called_ae: str) -> Rejection | None:
    if called_ae not in (config.listen.ae_title, *config.listen.aliases):
        return Rejection((1, 1, 7), f"it called {called_ae!r}, which is not this node's AE title")
    if calling_ae in (BLANK, UNREADABLE):
        return Rejection((1, 1, 3), "it gave no valid AE title of its own")
    if config.peers and not any(peer.ae_title == calling_ae for peer in config.callers):
        return Rejection((1, 1, 3), "its AE title is not among the peers that may call")
    return None


def check_caller(config: Config, calling_ae: str, called_ae: str, address: str) -> Rejection | None:
    if rejection := check_titles(config, calling_ae, called_ae):
        return rejection
    if not config.peers and is_loopback(address):
        return None
    if not any(_is_at(peer, address) for peer in config.callers if peer.ae_title == calling_ae):
        return Rejection((1, 1, 3), "its address is neither the peer's host nor in its addresses")
    return None


def offer(proposed: list[PresentationContext], commits: bool) -> list[PresentationContext]:
    """Any storage class is taken, so that no object fails the transfer of its study.

    A caller that `commits` to our results may also report on that.
    """
    wishes: dict[UID, list[str]] = {}
    for context in proposed:
        if context.abstract_syntax:
            wishes.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    offered = []
    for sop_class, syntaxes in wishes.items():
        if sop_class == Verification:
            offered.append(build_context(sop_class))
        elif sop_class == StorageCommitmentPushModel and commits:
            offered.append(build_context(sop_class))
            offered[-1].scu_role = offered[-1].scp_role = True
        elif is_storage(sop_class):
            # The sender's first choice is how it holds the object, which spares it converting.
            decodable = [syntax for syntax in syntaxes if syntax in TRANSFER_SYNTAXES]
            usable = decodable if sop_class in (XA, ENHANCED_XA) else [*decodable, *syntaxes]
            if usable:
                offered.append(build_context(sop_class, list(dict.fromkeys(usable))))
    return offered


def is_storage(sop_class: UID) -> bool:
    """Private and retired classes, which pynetdicom does not know, are taken for storage."""
    service = uid_to_service_class(sop_class)
    return service is ServiceClass or issubclass(service, StorageServiceClass)


def _is_at(peer: Peer, address: str) -> bool:
    caller = ipaddress.ip_address(address)
    caller = getattr(caller, "ipv4_mapped", None) or caller
    if any(caller in network for network in peer.addresses):
        return True
    try:
        return any(
            ipaddress.ip_address(at[4][0]) == caller for at in socket.getaddrinfo(peer.host, 0)
        )
    except OSError:
        return False
