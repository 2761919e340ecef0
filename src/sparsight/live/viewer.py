"""A page that shows a stream. Browsers ask for the newest frame, so a slow one costs the stream nothing."""

import ipaddress
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response

from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.live.records import encode

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_ASSETS = {"/": ("viewer.html", "text/html"), "/viewer.js": ("viewer.js", "text/javascript")}


class _Shown(NamedTuple):
    """This is a record's result, with the `frames` so far and the `clock`, from which the page finds the rate."""

    number: int
    result: Result
    frames: int
    clock: float


class Viewer:
    """A viewer holds the newest result for the page at `url`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._newest: _Shown | None = None
        self._frames = 0

    def show(self, number: int, result: Result) -> None:
        self._frames += np.size(result.sigma)
        self._newest = _Shown(number, result, self._frames, time.monotonic())

    def frame(self, after: int = -1) -> Response:
        """Answer with the newest image and any error map as .npy records, and with their facts in the headers."""
        newest = self._newest
        if newest is None or newest.number == after:
            return Response(status_code=204)
        result = newest.result
        height, width = result.image.shape[-2:]
        planes = [result.image] if result.std is None else [result.image, result.std]
        records = [encode(plane.reshape(-1, height, width)[-1].astype("<f4")) for plane in planes]
        facts = {
            "number": newest.number,
            "count": newest.frames,
            "clock": newest.clock,
            "shape": f"{height},{width}",
            "chi2": np.ravel(result.chi2)[-1],
            "plausible": int(result.plausible is None or np.all(result.plausible)),
            "size": len(records[0]),
        }
        return Response(b"".join(records), headers={f"x-{key}": str(value) for key, value in facts.items()})


@contextmanager
def serve(host: str, port: int) -> Iterator[Viewer]:
    """Serve the page on a thread of its own while the block runs."""
    if port not in range(2**16):
        raise InputError(f"the page cannot be served on port {port}: give 0 to 65535")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"the page cannot be served on {host}, port {port} ({error}): give another --port") from None
    address = f"[{host}]" if ":" in host else host
    viewer = Viewer(f"http://{address}:{listener.getsockname()[1]}/")
    settings = uvicorn.Config(
        _app(viewer, host),
        log_config=None,
        log_level="critical",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield viewer
    finally:
        server.should_exit = True
        thread.join(3)
        listener.close()


def _app(viewer: Viewer, host: str) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # Another site could make its own name point here, and so pass for this origin.
        name = request.url.hostname or ""
        if name in (host, "localhost") or _is_address(name):
            response = await answer(request)
        else:
            response = Response(status_code=403)
        response.headers.update(_HEADERS)
        return response

    def asset(request: Request) -> Response:
        name, kind = _ASSETS[request.url.path]
        return Response((files("sparsight.live") / name).read_bytes(), media_type=kind)

    app.get("/frame")(viewer.frame)
    for path in _ASSETS:
        app.get(path)(asset)
    return app


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
