"""Chooses the protocol for a peer, and loads only that one's library."""

from dicom_node.config import Config, Peer
from dicom_node.network.outgoing import Destination


def destination(config: Config, peer: Peer) -> Destination:
    if peer.url:
        from dicom_node.network.dicomweb import WebDestination

        return WebDestination(config, peer)
    from dicom_node.network.dimse import DimseDestination

    return DimseDestination(config, peer)
