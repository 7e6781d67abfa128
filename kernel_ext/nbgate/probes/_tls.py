"""Probes for certificates, as a server presents them or as a file holds them."""

import socket
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbgate.probes._errors import reading

if TYPE_CHECKING:
    from cryptography import x509

Verify = bool | str | Path


def certificate(
    host: str, port: int = 443, *, address: str | None = None, verify: Verify = True, timeout: float = 10
) -> dict[str, Any]:
    """Return the `sha256`, `subject`, `issuer`, `names`, `serial` and dates of the certificate in a new handshake.

    `address` is where to connect, if not to `host`. `verify` is True for the system's authorities, a file of others,
    or False to read a certificate that would not pass, such as an expired one.
    """
    from cryptography import x509

    with (
        reading(f"the certificate of {host}:{port}", OSError, ValueError),
        handshake(host, port, address, verify, timeout) as connection,
    ):
        return _describe(x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b""))


def certificate_file(path: str | Path) -> dict[str, Any]:
    """Describe the first certificate of a PEM file, or a DER file's, in the form that `certificate` gives."""
    from cryptography import x509

    with reading(f"a certificate from {path}", OSError, ValueError):
        data = Path(path).expanduser().read_bytes()
        load = x509.load_pem_x509_certificate if b"-----BEGIN" in data else x509.load_der_x509_certificate
        return _describe(load(data))


def handshake(host: str, port: int, address: str | None, verify: Verify, timeout: float) -> ssl.SSLSocket:
    """Open a TLS connection to `host`, at `address` if one is given."""
    # Only False turns verification off: an empty parameter means the system's authorities.
    context = ssl.create_default_context(cafile=None if isinstance(verify, bool) else verify or None)
    if verify is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection((address or host, port), timeout) as plain:
        return context.wrap_socket(plain, server_hostname=host)


def _describe(found: "x509.Certificate") -> dict[str, Any]:
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    alternatives = [one.value for one in found.extensions if isinstance(one.value, x509.SubjectAlternativeName)]
    names = [name for listed in alternatives for name in listed if isinstance(name, x509.DNSName | x509.IPAddress)]
    return {
        "sha256": found.fingerprint(SHA256()).hex(),
        "subject": found.subject.rfc4514_string(),
        "issuer": found.issuer.rfc4514_string(),
        "names": sorted(str(name.value) for name in names),
        "serial": f"{found.serial_number:x}",
        "not_before": found.not_valid_before_utc,
        "not_after": found.not_valid_after_utc,
    }
