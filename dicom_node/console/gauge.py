"""Measuring what a person points at. A supervised process reads the pixels, never the node."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import structlog

from dicom_node.console.on_call import OnCall
from dicom_node.service.node import Node
from dicom_node.supervised import ChildError, command_for
from engine.errors import RequestError
from engine.findings import Box, Lesion, Outline, Point
from engine.findings.record import Ruler
from engine.options import EngineOptions
from storage.errors import StorageError

COMMAND = command_for("dicom_node.console.measurer")

log = structlog.get_logger()


@dataclass(frozen=True)
class Place:
    """One way to say where a lesion is."""

    box: Box | None = None
    clicks: tuple[Point, Point] | None = None
    region: Outline | None = None


@dataclass(frozen=True)
class FoundCatheter:
    point: Point
    width: Ruler
    edges: tuple[Outline, Outline]


class Gauge:
    """Its process starts with the first question. A refusal is raised as a RequestError."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._measurer = OnCall(COMMAND)

    def lesion(self, file: Path, index: int, place: Place) -> Lesion:
        # The GPU's memory is the workers'.
        options = EngineOptions(**self._node.config.analysis.model_dump(exclude_none=True))
        return self._ask("lesion", file, replace(options, device="cpu"), index, place)

    def prepare(self, file: Path, index: int) -> None:
        self.lesion(file, index, Place())

    def catheter(self, file: Path, click: tuple[int, Point] | None) -> FoundCatheter:
        """At a point of the frame with that index or, without a click, wherever it shows well."""
        return self._ask("catheter", file, click)

    def close(self) -> None:
        self._measurer.close()

    def _ask(self, task: str, file: Path, *arguments: object) -> Any:
        try:
            reply = self._measurer.ask((task, file, arguments), self._node.config.workers)
        except ChildError as error:
            log.error("measuring ended", reason=str(error))
            raise StorageError(f"Nothing was changed: measuring {error}.") from error
        if isinstance(reply, str):
            raise RequestError(reply)
        return reply
