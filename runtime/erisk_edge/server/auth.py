"""Credentials: the API token, and the signed login codes and session keys that keep the token out of browsers.

A key is sent as a bearer credential and never as a cookie, so no other site or local port can make a browser use it.
"""

import hmac
import os
import secrets
import shlex
import tempfile
import time
from contextlib import suppress
from hashlib import sha384
from pathlib import Path
from typing import Literal, NamedTuple

from itsdangerous import BadData, URLSafeSerializer

from ..errors import InputError

TOKEN_VARIABLE = "ERISK_EDGE_TOKEN"
LIFETIME_SECONDS = {"link": 3600, "key": 7 * 24 * 3600}

type CredentialKind = Literal["token", "link", "key"]


class Token(NamedTuple):
    secret: str
    shell_expression: str  # printed instead of `secret`


def read_environment_token() -> Token | None:
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    return Token(secret, f"${TOKEN_VARIABLE}") if secret else None


def load_token(directory: Path, create: bool = True) -> Token:
    """Return the token from the environment, or else from `directory`, where it is generated once."""
    if token := read_environment_token():
        return token
    path = directory / "token"
    if not path.exists():
        if not create:
            raise InputError(f"there is no token at {path}: run this as the server's user, or set {TOKEN_VARIABLE}")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A hard link publishes the owner-only file atomically, and fails if a concurrent server was first.
        with tempfile.NamedTemporaryFile("w", dir=directory) as file, suppress(FileExistsError):
            file.write(secrets.token_urlsafe(32))
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)
    if not (secret := path.read_text().strip()):
        raise InputError(f"{path} is empty: delete it to generate a new token")
    return Token(secret, f"$(cat {shlex.quote(str(path))})")


class Credential(NamedTuple):
    kind: CredentialKind
    id: str = ""
    issued: float = 0  # Unix time
    name: str | None = None  # of a named moderator


class CredentialSigner:
    """Signs login codes and session keys with `secret`. Servers that share it accept each other's."""

    def __init__(self, secret: str) -> None:
        # SHA-384 fills its base64 digits exactly. The payload has the time: TimedSerializer rejects any clock skew.
        self._serializer = URLSafeSerializer(secret, "erisk-edge console", signer_kwargs={"digest_method": sha384})

    def sign_credential(self, credential: Credential) -> str:
        return self._serializer.dumps(credential)

    def build_login_link(self, url: str, name: str | None = None) -> str:
        """The code is in the fragment, which browsers send to no server and omit from Referer."""
        code = self.sign_credential(Credential("link", secrets.token_hex(8), time.time(), name))
        return f"{url.rstrip('/')}/console/#{code}"

    def verify_credential(self, signed: bytes) -> Credential | None:
        """Return the payload of `signed`, or None if its signature is invalid or it has expired."""
        try:
            credential = Credential(*self._serializer.loads(signed))
        except BadData:
            return None
        return credential if time.time() < credential.issued + LIFETIME_SECONDS[credential.kind] else None


class Authenticator:
    def __init__(self, token: str, signer: CredentialSigner) -> None:
        if not token:
            raise InputError("the token must not be empty")
        self._token, self._token_credential, self._signer = token.encode(), Credential("token"), signer

    def parse_authorization(self, header: bytes) -> Credential | None:
        scheme, _, value = header.partition(b" ")
        if scheme.lower() != b"bearer":
            return None
        if hmac.compare_digest(value := value.strip(), self._token):
            return self._token_credential
        return self._signer.verify_credential(value)
