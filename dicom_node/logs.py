"""Structured logs on standard error, which name jobs by number and never a patient."""

import logging
import sys
import threading
import traceback
import warnings
from pathlib import Path

import structlog
from structlog.typing import EventDict


def configure_logs(log_format: str = "auto", level: int = logging.INFO) -> None:
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    # The standard handler survives a log that cannot be written, as on a full disk.
    output = logging.Logger("angionode")
    output.addHandler(logging.StreamHandler(sys.stderr))
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _without_exception_text,
            _time_first,
            structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
            if as_text
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
    )
    threading.excepthook = lambda crash: structlog.get_logger().error(
        "thread failed", error=crash.exc_value and locate(crash.exc_value)
    )
    silence_libraries()


def silence_libraries() -> None:
    """The DICOM libraries quote attribute values in their logs and warnings."""
    from pydicom import config

    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE
    for name in ("pydicom", "pynetdicom", "highdicom"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")


def locate(error: BaseException) -> str:
    """The error's type and where it was raised. Its text is left out, as it may quote a header."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    cause = getattr(error, "strerror", None) or getattr(error, "orig", None)
    return f"{type(error).__name__}{f' ({cause})' if cause else ''} at {places}"


def _time_first(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {**{key: event[key] for key in ("timestamp", "level", "event")}, **event}


def _without_exception_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    if event.pop("exc_info", None) and (error := sys.exception()):
        event["error"] = locate(error)
    return event
