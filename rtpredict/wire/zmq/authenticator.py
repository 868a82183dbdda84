"""The service's answer to each CURVE handshake: is this key allowed on this endpoint?"""

import logging

import zmq
from zmq.utils import z85

from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import ROLES, Settings
from rtpredict.wire import endpoints
from rtpredict.wire.zmq import keys
from rtpredict.wire.zmq.link import MAX_AT_ONCE, Context, readable

log = logging.getLogger(__name__)


class KeyAuthenticator:
    """A ZAP handler (ZeroMQ RFC 27). The loop polls it, so no thread competes for the GIL.

    Make it before any link and close it after them: without it, libzmq admits any key.
    """

    def __init__(self, context: Context, settings: Settings) -> None:
        self._allowed: dict[bytes, frozenset[bytes]] = {}
        for role in ROLES:
            if endpoints.uses_keys(settings, role):
                field = "feed_keys" if role == "frames" else "watch_keys"
                self._allowed[role.encode()] = keys.public_keys(getattr(settings, field))
                if not self._allowed[role.encode()]:
                    raise InputError(
                        f"{field}: no key is allowed on {role}; give public keys with "
                        f"--{field.replace('_', '-')}, or --plain {role}"
                    )
        self._socket = context.socket(zmq.REP)
        self._socket.linger = 0
        self._socket.bind("inproc://zeromq.zap.01")

    def poll(self) -> None:
        for _ in range(MAX_AT_ONCE):
            if not readable(self._socket):
                break
            version, request, role, _, _, mechanism, *credentials = self._socket.recv_multipart()
            key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
            allowed = key in self._allowed.get(role, ())
            if not allowed:
                # The log limits each template, so each endpoint gets a template of its own.
                log.warning(f"{role.decode()}: refused the key %s", key.decode())
            status = [b"200", b"OK"] if allowed else [b"400", b"Key not allowed"]
            self._socket.send_multipart([version, request, *status, b"", b""])

    def close(self) -> None:
        self._socket.close()
