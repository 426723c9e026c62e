"""The certificate and key with which the receiver and the explorer speak TLS."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError


@dataclass(frozen=True)
class Tls:
    cert_file: str
    key_file: str
    cert: bytes
    key: bytes = field(repr=False)


def load(settings: Settings) -> Tls | None:
    """The files that the settings name, checked to be a pair. None if they name neither."""
    if settings.tls_cert is None and settings.tls_key is None:
        return None
    if not settings.tls_cert or not settings.tls_key:
        raise TracekitError(
            f"TLS needs a certificate and its key, and no {'key' if settings.tls_cert else 'certificate'} is set.",
            "give both --tls-cert and --tls-key, or the settings tls_cert and tls_key.",
        )
    cert, key = Path(settings.tls_cert).expanduser(), Path(settings.tls_key).expanduser()
    found = Tls(str(cert), str(key), _read(cert, "--tls-cert"), _read(key, "--tls-key"))
    _check(found)
    return found


def scheme(tls: Tls | None) -> str:
    return "https" if tls else "http"


def _read(path: Path, flag: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TracekitError(f"{path}: {error.strerror}.", f"check the path given as {flag}.") from None


def _check(tls: Tls) -> None:
    def refuse_password() -> NoReturn:  # OpenSSL would ask for it on the terminal.
        raise TracekitError(
            f"{tls.key_file} is protected by a password.",
            "save a copy without one: openssl pkey -in KEY -out COPY",
        )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_verify_locations(tls.cert_file)
    except ssl.SSLError:
        raise TracekitError(
            f"{tls.cert_file} holds no certificate in PEM form.",
            "--tls-cert takes a file with a BEGIN CERTIFICATE line.",
        ) from None
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, refuse_password)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise TracekitError(
                f"{tls.key_file} is not the key of the certificate in {tls.cert_file}.",
                "give the key that it was issued for. In a chain, the server's own certificate comes first.",
            ) from None
        if error.reason and error.reason.endswith(("TOO_SMALL", "TOO_WEAK")):
            raise TracekitError(
                f"the certificate in {tls.cert_file} is too weak for OpenSSL ({error.reason}).",
                "issue a new one, with SHA-256 and an EC key or an RSA key of 2,048 bits or more.",
            ) from None
        raise TracekitError(
            f"{tls.key_file} holds no private key in PEM form.",
            "--tls-key takes a file with a BEGIN PRIVATE KEY line.",
        ) from None
