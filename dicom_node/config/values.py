"""The kinds of value that settings take."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

EVERY_ADDRESS = ("0.0.0.0", "::")


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise ValueError("use 1 to 16 ASCII characters, without a backslash")
    return text.strip()


def _host(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text, re.ASCII):
        try:
            ipaddress.ip_address(text)
        except ValueError:
            raise ValueError("give a host name or an IP address, without a port") from None
    return text


def _url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give the DICOMweb root, such as https://pacs.example/dicom-web")
    if parts.username:
        raise ValueError("put the user name and password in `username` and `password`")
    return text.strip().rstrip("/")


def _located(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the configuration file's folder, wherever the command runs."""
    if "$" in str(path):
        raise ValueError("variables are not expanded; write the path out, or start it with ~")
    try:
        path = path.expanduser()
    except RuntimeError:
        raise ValueError("that home folder is not known; write the path out") from None
    return ((info.context or {}).get("folder", Path()) / path).absolute()


def _not_empty(value: object) -> object:
    if isinstance(value, str) and not value.strip():
        raise ValueError("give a path, or leave the key out")
    return value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


OneOrMore = BeforeValidator(_listed)
AETitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
Url = Annotated[str, AfterValidator(_url)]
Location = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(_located)]
Names = Annotated[tuple[str, ...], OneOrMore]
Patterns = Annotated[tuple[str, ...], Field(min_length=1), OneOrMore]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Field(gt=0, le=1_000_000), BeforeValidator(_not_boolean)]
NotNegative = Annotated[float, Field(ge=0, le=100_000), BeforeValidator(_not_boolean)]
