"""Every setting and its default. docs/configuration.md explains them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dicom_node.config.values import (
    AETitle,
    Count,
    Host,
    Location,
    Names,
    NotNegative,
    OneOrMore,
    Patterns,
    Port,
    Positive,
    Table,
    Url,
    is_loopback,
)
from dicom_node.results.kinds import (
    STUDY_DEFAULTS,
    AnyKind,
    Deliver,
    StudyKind,
    asked_of_a_run,
    with_companions,
)


class Listen(Table):
    ae_title: AETitle = "ANGIONODE"
    aliases: Annotated[tuple[AETitle, ...], OneOrMore] = ()
    host: Host = "127.0.0.1"
    port: Port = 11112
    tls: bool = False
    require_client_certificate: bool = False
    max_associations: Count = 16
    max_object_mb: Positive = 2048
    idle_timeout_s: Positive = 60


class KeyPair(Table):
    certificate: Location | None = None
    key: Location | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("give both `certificate` and `key`, or neither")
        return self


class Tls(KeyPair):
    trusted: Location | None = None


class Console(KeyPair):
    enabled: bool = True
    host: Host = "127.0.0.1"
    port: Port = 11180
    allowed_hosts: Annotated[tuple[Host, ...], OneOrMore] = ()
    max_upload_mb: Positive = 512

    @model_validator(mode="after")
    def _tls_beyond_loopback(self) -> Self:
        if self.enabled and not is_loopback(self.host) and not self.certificate:
            raise ValueError("it shows patient data: beyond loopback, give `certificate` and `key`")
        return self


class Peer(Table):
    """A DICOM peer, with `ae_title` and `host`, or a DICOMweb destination, with `url`."""

    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")]
    ae_title: AETitle | None = None
    host: Host | None = None
    port: Port | None = None
    may_call: bool = True
    addresses: Annotated[tuple[IPvAnyNetwork, ...], OneOrMore] = ()
    send_results: bool = False
    objects: Annotated[frozenset[StudyKind], Field(min_length=1), OneOrMore] = STUDY_DEFAULTS
    deliver: Deliver = "study"
    tls: bool = False
    commitment: bool = False
    url: Url | None = None
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None

    @model_validator(mode="before")
    @classmethod
    def _named_by_ae_title(cls, values: Any) -> Any:
        if isinstance(values, dict) and "name" not in values:
            return values | {"name": str(values.get("ae_title", "")).strip() or "DICOMweb"}
        return values

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.url:
            if self.ae_title or self.host or self.port or self.tls or self.commitment:
                raise ValueError("with `url`, remove ae_title, host, port, tls and commitment")
        elif not (self.ae_title and self.host):
            raise ValueError("give `ae_title` and `host`, or a DICOMweb `url`")
        elif self.username or self.password or self.token:
            raise ValueError("username, password and token go with `url` only")
        elif self.send_results and not self.port:
            raise ValueError("give the `port` to send results to")
        if bool(self.username) != bool(self.password):
            raise ValueError("give both `username` and `password`, or neither")
        if not self.kinds:
            raise ValueError(
                'only a study has a `pdf`; add other objects, or remove deliver = "run"'
            )
        return self

    @property
    def is_reachable(self) -> bool:
        """Whether the node can call it."""
        return bool(self.url or self.port)

    @property
    def kinds(self) -> tuple[StudyKind, ...]:
        return tuple(
            x for x in with_companions(self.objects) if (x, self.deliver) != ("pdf", "run")
        )


class Rule(Table):
    name: str
    calling_ae: Patterns = ("*",)
    called_ae: Patterns = ("*",)
    match: dict[str, Patterns] = Field(default_factory=dict)
    action: Literal["analyse", "skip"] = "analyse"
    send_to: Names | None = None
    include_stills: bool = False

    @field_validator("match")
    @classmethod
    def _keywords_exist(cls, match: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if not (info.context or {}).get("routes", True):
            return match
        from difflib import get_close_matches

        from pydicom.datadict import keyword_dict

        for keyword in match.keys() - keyword_dict.keys():
            close = get_close_matches(keyword, keyword_dict, 1) or ["StationName"]
            raise ValueError(f"{keyword!r} is not a DICOM keyword, as {close[0]!r} is")
        return match


class AnalysisSettings(Table):
    """The fields of `engine.options.EngineOptions`."""

    model: Location | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count | None = None
    method: Literal["profile", "skeleton"] = "profile"
    min_ds_percent: Annotated[NotNegative, Field(le=100)] | None = None


class Workers(Table):
    count: Annotated[int, Field(ge=0, le=256)] = 1
    timeout_s: Positive = 120
    max_memory_mb: Positive = 4096
    max_attempts: Count = 3


class Delivery(Table):
    timeout_s: Positive = 30
    longest_wait_s: Positive = 300
    commitment_wait_s: Positive = 600


class StudySettings(Table):
    quiet_s: Annotated[NotNegative, Field(le=86_400)] = 120


class Housekeeping(Table):
    keep_days: NotNegative = 30
    max_stored_gb: Positive | None = None
    min_free_gb: NotNegative = 1
    echo_minutes: NotNegative = 5
    backup_dir: Location | None = None
    backups_kept: Count = 7


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "angionode"


class Config(Table):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    data_dir: Location = Field(default_factory=_default_data_dir)
    database_url: SecretStr | None = None
    log_format: Literal["auto", "json", "text"] = "auto"
    listen: Listen = Field(default_factory=Listen)
    tls: Tls = Field(default_factory=Tls)
    peers: tuple[Peer, ...] = ()
    rules: tuple[Rule, ...] = ()
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    workers: Workers = Field(default_factory=Workers)
    delivery: Delivery = Field(default_factory=Delivery)
    study: StudySettings = Field(default_factory=StudySettings)
    housekeeping: Housekeeping = Field(default_factory=Housekeeping)
    console: Console = Field(default_factory=Console)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        listen = self.listen
        if not is_loopback(listen.host) and not self.callers:
            raise ValueError("listen.host: beyond loopback, list who may call under [[peers]]")
        if listen.tls and not self.tls.certificate:
            raise ValueError("listen.tls: give `certificate` and `key` under [tls]")
        if listen.require_client_certificate and not (listen.tls and self.tls.trusted):
            raise ValueError("listen.require_client_certificate: set listen.tls and tls.trusted")
        if self.database_url and self.housekeeping.backup_dir:
            raise ValueError(
                "housekeeping.backup_dir: it is for SQLite; remove it, and back up with pg_dump"
            )
        names = [peer.name for peer in self.peers]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"peers: two are called {name!r}; give each its own `name`")
        reachable = [peer.name for peer in self.peers if peer.is_reachable]
        for number, rule in enumerate(self.rules, 1):
            for name in set(rule.send_to or ()) - set(reachable):
                raise ValueError(
                    f"rules[{number}].send_to: {name!r} is no peer with a port or url; "
                    f"choose from {reachable}"
                )
        return self

    @property
    def callers(self) -> tuple[Peer, ...]:
        return tuple(peer for peer in self.peers if peer.ae_title and peer.may_call)

    def peer(self, name: str) -> Peer | None:
        return next((peer for peer in self.peers if peer.name == name), None)

    def destinations(
        self, names: tuple[str, ...] | None = None, deliver: Deliver | None = None
    ) -> dict[str, tuple[AnyKind, ...]]:
        """The kinds of object for these peers; by default, for those with `send_results`."""
        return {
            peer.name: asked_of_a_run(peer.objects, deliver or peer.deliver)
            for peer in self.peers
            if (peer.send_results if names is None else peer.name in names)
        }
