"""CURVE key files, in ZeroMQ's own certificate format."""

import os
import struct
import tempfile
from collections.abc import Iterable
from pathlib import Path

import zmq
from zmq.utils import z85

from rtpredict.spec.errors import InputError


def make_key_pair(stem: Path) -> tuple[Path, Path]:
    """Write STEM.key and STEM.key_secret, readable by their owner alone."""
    from zmq.auth import create_certificates  # It loads asyncio, which plain links do without.

    public, secret = Path(f"{stem}.key"), Path(f"{stem}.key_secret")
    for path in (public, secret):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and a key is never overwritten; choose another name")
    try:
        stem.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=stem.parent) as private:
            drafts = create_certificates(private, "draft")
            for draft, path in zip(map(Path, drafts), (public, secret), strict=True):
                draft.chmod(0o600)
                draft.rename(path)
    except OSError as error:
        raise InputError(f"cannot write {secret}: {error.strerror}") from None
    return public, secret


def _load(path: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        public, secret = load_certificate(path)
        if any(len(z85.decode(key)) != 32 for key in (public, secret or public)):
            raise ValueError
    except OSError as error:
        raise InputError(
            f"cannot read the key {path}: {error.strerror or 'no such file'}"
        ) from None
    except (ValueError, KeyError, IndexError, struct.error):
        raise InputError(f"{path} is no CURVE key; make one with `rtpredict keys`") from None
    return public, secret


def secret_key(path: Path) -> tuple[bytes, bytes]:
    """The public and secret halves, in Z85."""
    _, secret = _load(path)
    if secret is None:
        raise InputError(f"key: {path} is a public key; give the .key_secret file")
    if path.stat().st_mode & 0o006:
        raise InputError(f"key: {path} is open to every user; run `chmod 600` on it")
    return zmq.curve_public(secret), secret


def public_key(path: Path) -> bytes:
    """In Z85."""
    return _load(path)[0]


def public_keys(paths: Iterable[Path]) -> frozenset[bytes]:
    """The keys in these files, and in each .key file of these folders."""
    files = [file for path in paths for file in (path.glob("*.key") if path.is_dir() else [path])]
    return frozenset(map(public_key, files))
