"""Throwaway credentials for the fake model providers: a private CA, and a Google service account."""

import base64
import functools
import ipaddress
import json
import ssl
from datetime import UTC, datetime, timedelta

from aiohttp import web
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa


def _pem(key):
    encoding, kind = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, kind, serialization.NoEncryption())


def _certificate(name, key, ca_key, *extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Test CA"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def serve_tls(ca_file):
    """Writes a new CA's certificate, and returns a server context for 127.0.0.1 that the CA vouches for."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    ca_file.write_bytes(
        _certificate("Test CA", ca_key, ca_key, x509.BasicConstraints(True, 0), signs_certificates)
    )
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    chain = ca_file.with_name("server.pem")
    chain.write_bytes(_certificate("127.0.0.1", key, ca_key, address) + _pem(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    return context


@functools.cache
def _account_key():
    return rsa.generate_private_key(65537, 2048)


class ServiceAccount:
    """A service account's key file, and the endpoint that trades an assertion signed with it for a token."""

    token = "ya29.marker-vertex-5b8e1d4a7c0f3e6b9d2a"

    def __init__(self, file, project, token_url):
        self.file = file
        account = {
            "type": "service_account",
            "project_id": project,
            "private_key_id": "1",
            "private_key": _pem(_account_key()).decode(),
            "client_email": f"sayso@{project}.iam.gserviceaccount.com",
            "token_uri": token_url,
        }
        file.write_text(json.dumps(account))

    async def issue(self, http):
        signed, _, signature = (await http.post()).get("assertion", "").rpartition(".")
        try:
            signature = base64.urlsafe_b64decode(signature + "==")
            _account_key().public_key().verify(
                signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except (InvalidSignature, ValueError):
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": self.token, "expires_in": 3600, "token_type": "Bearer"})
