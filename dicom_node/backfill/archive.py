"""Calls a PACS's Query/Retrieve service, in the study root model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pynetdicom import Association, build_context
from pynetdicom.presentation import PresentationContext

from dicom_node.config import Config, Peer
from dicom_node.network.dimse import SILENCE, SYNTAXES, associate
from dicom_node.network.outgoing import PeerError

FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{last}" for last in (1, 2, 3))
SERVICES = {FIND: "C-FIND", MOVE: "C-MOVE", GET: "C-GET"}
PENDING = (0xFF00, 0xFF01)


class SetUpError(Exception):
    """No study can be fetched until something is configured; the message says what."""


@dataclass(frozen=True)
class Matches:
    answers: list[Dataset]
    status: int
    """Other than 0, the PACS refused the query or cut its answer short."""


@dataclass(frozen=True)
class Archive:
    config: Config
    peer: Peer
    timeout_s: float
    """How long the PACS may stay silent, which is long where studies come from tape."""

    def find(self, level: str, **keys: object) -> Matches:
        answers = []
        with self.calling(FIND) as association:
            for reply, answer in association.send_c_find(identifier(level, **keys), FIND):
                if status_of(reply) in PENDING:
                    if answer is None:
                        raise PeerError("it gave an answer to C-FIND that cannot be read")
                    answers.append(answer)
        return Matches(answers, status_of(reply))

    @contextmanager
    def calling(
        self, service: str, *contexts: PresentationContext, **options: Any
    ) -> Iterator[Association]:
        wanted = [build_context(service, list(SYNTAXES)), *contexts]
        with associate(self.config, self.peer, wanted, **options) as association:
            if all(context.abstract_syntax != service for context in association.accepted_contexts):
                raise SetUpError(
                    f"{self.peer.name} does not offer {SERVICES[service]} in the study root model "
                    f"to {self.config.listen.ae_title}."
                )
            association.dimse_timeout = association.network_timeout = self.timeout_s
            try:
                yield association
            except BaseException as error:
                # A release would wait for the end of the transfer.
                association.abort()
                if isinstance(error, RuntimeError):  # pynetdicom's word for an ended association
                    raise PeerError(SILENCE) from error
                raise


def identifier(level: str, **keys: object) -> Dataset:
    request = Dataset()
    if not all(str(value).isascii() for value in keys.values()):
        request.SpecificCharacterSet = "ISO_IR 192"
    request.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(request, keyword, value)
    return request


def status_of(reply: Dataset) -> int:
    if "Status" not in reply:
        raise PeerError(SILENCE)
    return int(reply.Status)
