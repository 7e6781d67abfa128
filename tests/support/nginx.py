"""nginx with one TLS site, and an authority that issues its certificates."""

import contextlib
import datetime as dt
import socket
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.servers import free_ports, listening, serving

NAME = "shop.test"
PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self.key, self.file = ec.generate_private_key(ec.SECP256R1()), folder / "ca.pem"
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.file.write_bytes(self._sign("test authority", self.key, 30, x509.BasicConstraints(True, None), usage))

    def _sign(self, subject, key, days, *extensions):
        def named(text):
            return x509.Name.from_rfc4514_string(f"CN={text}")

        now = dt.datetime.now(dt.UTC)
        dates = now - dt.timedelta(days=9), now + dt.timedelta(days=days)
        builder = x509.CertificateBuilder(
            named("test authority"), named(subject), key.public_key(), x509.random_serial_number(), *dates
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, stem, days=30):
        """Returns the files of the certificate and of its key."""
        key, files = ec.generate_private_key(ec.SECP256R1()), (stem.with_suffix(".crt"), stem.with_suffix(".key"))
        files[0].write_bytes(self._sign(NAME, key, days, x509.SubjectAlternativeName([x509.DNSName(NAME)])))
        files[1].write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return files


class Nginx:
    def __init__(self, folder, days):
        self.folder, self.authority, (self.port, self.plain_port) = folder, Authority(folder), free_ports(2)
        (etc := folder / "etc").mkdir()
        self.config, self.site = etc / "nginx.conf", etc / "site.conf"
        self.certificate, self.key = self.authority.issue(etc / "site", days)
        self.key.chmod(0o600)
        temporary = (
            f"{kind}_temp_path {folder}/temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        self.config.write_text(
            f"pid {folder}/nginx.pid; error_log stderr; events {{}}\n"
            f"http {{ access_log off; {' '.join(temporary)} include {self.site}; }}\n"
        )

    def site_with(self, directives):
        return (
            f"server {{\n listen 127.0.0.1:{self.port} ssl; listen 127.0.0.1:{self.plain_port}; server_name {NAME};\n"
            f" ssl_certificate {self.certificate}; ssl_certificate_key {self.key};\n"
            f" location / {{ return 200 'hello'; }}\n {directives}\n}}\n"
        )

    def visit(self):
        """The certificate and the answer that a client gets, read without the probes."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with context.wrap_socket(socket.create_connection(("127.0.0.1", self.port))) as client:
            presented = ssl.DER_cert_to_PEM_cert(client.getpeercert(True))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return presented, client.recv(4096).decode()


@contextlib.contextmanager
def running(folder, directives="", days=30):
    nginx = Nginx(folder, days)
    nginx.site.write_text(nginx.site_with(directives))
    with serving(folder, "nginx", "-c", nginx.config, "-g", "daemon off;", ready=lambda: listening(nginx.port)):
        yield nginx
