"""Serves the page, its data and the metrics. No request changes anything."""

import ipaddress
import json
import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from prometheus_client.exposition import choose_encoder

from rtpredict.monitor.metrics import Metrics
from rtpredict.monitor.shots import Shots
from rtpredict.monitor.watch import Watch
from rtpredict.report import view
from rtpredict.spec.errors import InputError
from rtpredict.spec.limits import TURNED_OFF
from rtpredict.spec.setup import Setup

log = logging.getLogger(__name__)

_HTML, _CSS, _SCRIPT, _TEXT = (
    f"text/{kind}; charset=utf-8" for kind in ("html", "css", "javascript", "plain")
)
_FILES = {  # The package, the file within it, and its type.
    "/": ("rtpredict.monitor", "web/page.html", _HTML),
    "/page.css": ("rtpredict.monitor", "web/page.css", _CSS),
    "/page.js": ("rtpredict.monitor", "web/page.js", _SCRIPT),
    "/status.js": ("rtpredict.monitor", "web/status.js", _SCRIPT),
    "/shared.css": ("rtpredict.report", "web/shared.css", _CSS),
    "/list.js": ("rtpredict.monitor", "web/list.js", _SCRIPT),
    "/text.js": ("rtpredict.report", "web/text.js", _SCRIPT),
    "/plots.js": ("rtpredict.report", "web/plots.js", _SCRIPT),
    "/moment.js": ("rtpredict.report", "web/moment.js", _SCRIPT),
    "/bokeh.js": ("bokeh", "server/static/js/bokeh.min.js", _SCRIPT),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:",
    "X-Content-Type-Options": "nosniff",
}


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _limit_rows(setup: Setup) -> list[list[str]]:
    """The table of the limits in force, under its titles."""
    rows = [
        [name, user, *map(limits.in_words, TURNED_OFF)]
        for user, signals in setup.limits().items()
        for name, limits in signals.items()
    ]
    return [["Signal", "For", *TURNED_OFF], *sorted(rows, key=lambda row: row[0])]


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, watch: Watch, metrics: Metrics) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.watch, self.metrics, self.shots = watch, metrics, Shots(watch)
        self.private = _is_loopback(self.socket.getsockname()[0])
        self._drawing = threading.Lock()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed.
            log.exception("a request failed")

    def plots(self, setup: Setup) -> dict[str, Any]:
        with self._drawing:  # Bokeh is loaded only once a browser comes.
            from rtpredict.report.canvas import embedded
            from rtpredict.report.shot_plots import shot_plots

            outline = setup.outline()
            items = embedded(shot_plots(outline, setup), dark=True)
        return {"items": items, "legend": view.legend(outline, setup)}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30  # s
    server: _Server

    def do_GET(self) -> None:
        try:
            url = urlsplit(self.path)
            # Otherwise any web site could read the page, by pointing a name of its own at loopback.
            host = urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname
            if self.server.private and not _is_loopback(host):
                self.send_error(HTTPStatus.FORBIDDEN, "Open the page as localhost or 127.0.0.1")
            elif url.path in _FILES:
                package, name, kind = _FILES[url.path]
                self._send(files(package).joinpath(name).read_bytes(), kind)
            elif url.path == "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._send(encode(self.server.metrics.registry), kind)
            elif (found := self._data(url.path, dict(parse_qsl(url.query)))) is not None:
                self._send(json.dumps(found).encode(), "application/json")
            else:
                self.send_error(HTTPStatus.NOT_FOUND)
        except InputError as error:  # A recording cannot be read.
            self._send(str(error).encode(), _TEXT, HTTPStatus.UNPROCESSABLE_ENTITY)
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST)

    def _data(self, path: str, query: dict[str, str]) -> Any:
        """What the page asks for, or None if there is no such thing."""
        watch, shots = self.server.watch, self.server.shots
        if path == "/status":
            with watch.lock:
                return watch.status()
        if path == "/shots":
            return shots.page(query.get("find", "").strip(), max(int(query.get("skip", 0)), 0))
        if path == "/limits":
            return watch.setup and _limit_rows(watch.setup)
        if path == "/plots" and "shot" not in query:
            return watch.setup and self.server.plots(watch.setup)
        if path not in ("/shot", "/why", "/plots"):
            return None
        if (record := shots.record(query.get("shot", ""))) is None:
            return None
        if path == "/shot":
            return record.view(int(query.get("from", -1)), following="follow" in query)
        if path == "/why":
            return shots.explained(record, following="follow" in query)
        return self.server.plots(record.setup)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A page asks several times a second, which would bury the log."""


@contextmanager
def serving(host: str, port: int, watch: Watch, metrics: Metrics) -> Iterator[str]:
    """Yield the page's URL."""
    if not host:
        raise InputError("--host: give an address, such as 127.0.0.1")
    try:
        server = _Server(host, port, watch, metrics)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot serve the page on {host} port {port}: {getattr(error, 'strerror', error)}; "
            "give another --host or --port"
        ) from None
    if not server.private:
        log.warning("the page has no password: anyone who can reach %s can read it", host)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
        finally:
            server.shutdown()
