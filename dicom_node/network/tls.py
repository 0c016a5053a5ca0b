"""TLS for DICOM: version 1.2 or later, with the other side's certificate always checked."""

import ssl

from dicom_node.config import Config, ConfigError
from dicom_node.config.settings import Tls


def server_context(config: Config) -> ssl.SSLContext | None:
    if not config.listen.tls:
        return None
    context = _context(ssl.PROTOCOL_TLS_SERVER, config.tls)
    if config.listen.require_client_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(config: Config) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_CLIENT, config.tls)
    if not config.tls.trusted:
        context.load_default_certs()
    return context


def _context(protocol: int, files: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if files.certificate:
            # Without a password OpenSSL would wait at a prompt.
            context.load_cert_chain(files.certificate, files.key, password="")
    except OSError as error:
        raise ConfigError(
            f"tls.certificate, tls.key: give a matching, unencrypted PEM pair ({error})"
        ) from error
    try:
        if files.trusted:
            context.load_verify_locations(files.trusted)
    except OSError as error:
        raise ConfigError(f"tls.trusted: give a file of PEM certificates ({error})") from error
    return context
