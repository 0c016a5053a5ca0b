"""Reads the configuration file, applies the environment, and words what is wrong."""

import json
import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from dicom_node.config.settings import Config

PREFIX = "ANGIONODE_"


class ConfigError(Exception):
    """One line for each mistake, which names the key and the fix."""


def config_path(given: Path | None = None) -> Path:
    """The file that is named, which must exist, or else the user's own, which need not."""
    named = given or os.environ.get(f"{PREFIX}CONFIG")
    if not named:
        home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return Path(home) / "angionode" / "angionode.toml"
    if not Path(named).exists():
        raise ConfigError(f"{named}: there is no such file")
    return Path(named).absolute()


def load_config(path: Path, routes: bool = True) -> Config:
    """A command that `routes` nothing is spared loading pydicom to check the rules' keywords."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: save the file as UTF-8") from error
    return parse_config(text, path, routes)


def parse_config(text: str, path: Path, routes: bool = True) -> Config:
    """Checks `text` as the content of the file at `path`, with the environment on top."""
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        is_pasted = any(mark in text for mark in "\u00a0\u201c\u201d")
        hint = "; retype any non-breaking spaces and curly quotes" if is_pasted else ""
        raise ConfigError(f"{path}: not valid TOML: {error}{hint}") from error
    for name, value in sorted(os.environ.items()):
        keys = name.removeprefix(PREFIX).lower().split("__")
        if name.startswith(PREFIX) and (len(keys) > 1 or keys[0] in Config.model_fields):
            _override(values, name, keys, value)
        # Kubernetes sets such names to the tcp:// addresses of services.
        elif name.startswith(PREFIX) and not value.startswith("tcp://"):
            _refuse_near_miss(name)
    try:
        return Config.model_validate(values, context={"folder": path.parent, "routes": routes})
    except ValidationError as error:
        lines = [f"{path}: {_explain(problem)}" for problem in error.errors()]
        raise ConfigError("\n".join(lines)) from None


def _refuse_near_miss(name: str) -> None:
    """Other variables may share the prefix, so only a setting with wrong underscores is refused."""
    settings = list(Config.model_fields)
    for key, field in Config.model_fields.items():
        settings += [f"{key}__{inner}" for inner in getattr(field.annotation, "model_fields", ())]
    for meant in (PREFIX + setting.upper() for setting in settings):
        if meant.replace("_", "") == name.upper().replace("_", ""):
            raise ConfigError(f"{name}: unknown variable; did you mean {meant}?")


def _override(values: Any, name: str, keys: list[str], text: str) -> None:
    try:
        for key in keys[:-1]:
            is_entry = isinstance(values, list) and int(key) >= 1
            values = values[int(key) - 1] if is_entry else values.setdefault(key, {})
        is_list = text.startswith("[") and keys[-1] not in ("password", "token")
        values[keys[-1]] = json.loads(text) if is_list else text
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ConfigError(
            f"{name}: name a setting, as in {PREFIX}LISTEN__PORT or {PREFIX}PEERS__1__HOST, "
            "and write a list as JSON"
        ) from None


def _explain(problem: Mapping[str, Any]) -> str:
    """Values are left out, since they may be passwords."""
    location = problem["loc"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    if problem["type"] == "extra_forbidden":
        known = _keys_at(location[:-1])
        close = get_close_matches(location[-1].lower(), known, 1)
        fix = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        if location[-1] in Config.model_fields:
            fix = "move it above the first table"
        message = f"unknown key; {fix}"
    elif problem["type"] == "missing":
        message = "missing; add it"
    elif location == ("version",):
        message = "this release reads version 1"
    elif problem["type"] == "tuple_type" and len(location) == 1:
        message = f"start each entry with [[{location[0]}]], in double brackets"
    elif problem["type"] in ("tuple_type", "frozen_set_type"):
        message = "give text in quotes, or a list of such texts"
    elif problem["type"] == "ip_any_network":
        message = "give an IP address, or a network by its first address, as in 192.0.2.0/24"
    elif problem["type"] == "model_type":
        message = "should be a table of keys"
    else:
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key[1:]}: {message}" if key else message


def _keys_at(location: tuple[str | int, ...]) -> list[str]:
    table: Any = Config
    for part in location:
        is_entry = isinstance(part, int)
        table = get_args(table)[0] if is_entry else table.model_fields[part].annotation
    return list(table.model_fields)
