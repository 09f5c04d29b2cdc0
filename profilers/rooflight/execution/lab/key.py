"""The key file: where the hub is, and the certificate with which every machine proves that it belongs."""

import getpass
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from rooflight.errors import RooflightError
from rooflight.records.base import Record
from rooflight.store.paths import user_path
from rooflight.store.writer import Destination

VARIABLE = "ROOFLIGHT_LAB"
_MAX_BYTES = 1 << 16
_VALID_DAYS = 3650
_CLOCK_SLACK_DAYS = 2  # A machine whose clock is behind must still accept a new key.


class Key(Record, frozen=True):
    host: str
    port: int
    certificate: str
    private_key: str

    @property
    def hub(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"<Key of the lab at {self.hub}>"  # The secret stays out of logs.


def named_key_file() -> str | None:
    return os.environ.get(VARIABLE) or None


def new_key(host: str, port: int) -> Key:
    """Makes a self-signed certificate. Dask's own would last one year, and fail on a clock that is behind."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    secret, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rooflight-lab")])
    begins, ends = now - timedelta(days=_CLOCK_SLACK_DAYS), now + timedelta(days=_VALID_DAYS)
    builder = x509.CertificateBuilder(name, name, secret.public_key(), x509.random_serial_number(), begins, ends)
    pem = serialization.Encoding.PEM
    return Key(
        host,
        port,
        builder.sign(secret, hashes.SHA256()).public_bytes(pem).decode(),
        secret.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode(),
    )


def read_key(file: str | os.PathLike[str]) -> Key:
    path = user_path(file)
    try:
        with path.open("rb") as opened:
            key = msgspec.json.decode(opened.read(_MAX_BYTES), type=Key)
        if not key.certificate.startswith("-----BEGIN") or "\n" not in key.private_key:
            raise ValueError("Dask would take these for the names of files")
    except OSError as error:
        raise RooflightError(
            "lab-key-unreadable",
            "Could not read the key file {path}: {cause}. Copy it from the machine that ran `rooflight lab start`.",
            path=path,
            cause=error.strerror,
        ) from error
    except ValueError as error:
        raise not_a_key(path) from error
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        raise RooflightError(
            "lab-key-exposed",
            "Other users can open {path}, and whoever reads it can run code on every machine of the lab. "
            "Make it yours alone with `chmod 600`.",
            path=path,
        )
    return key


def not_a_key(path: Path) -> RooflightError:
    template = "{path} is not a lab's key file, or is damaged. Name the file that `rooflight lab start` wrote."
    return RooflightError("not-a-lab-key", template, path=path)


def write_key(key: Key, destination: Destination) -> None:
    """The file is closed to other users before the secret goes into it."""
    with destination.draft() as draft:
        draft.touch(mode=0o600)
        if sys.platform == "win32":
            command = ["icacls", str(draft), "/inheritance:r", "/grant:r", f"{getpass.getuser()}:F"]
            if subprocess.run(command, capture_output=True).returncode:
                raise PermissionError("it could not be closed to other users")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(key)))
