"""What the guide's server and the service share: who may call, with how much, and where."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline_core.errors import ProjectError

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
MOST_UPLOAD_MB = 64


class Gate:
    """`refusal` gives the answer to a request that may not pass, or None."""

    def __init__(
        self,
        app: ASGIApp,
        refusal: Callable[[Request], Response | None],
        most_mb: float = MOST_UPLOAD_MB,
    ) -> None:
        self._app, self._refusal, self._most_mb = app, refusal, most_mb

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received, request = 0, Request(scope)
        too_large = f"An upload may be {self._most_mb:g} MB at most."

        async def counted() -> Message:
            nonlocal received
            received += len((message := await receive()).get("body", b""))
            if received > self._most_mb * 2**20:
                raise HTTPException(413, too_large)
            return message

        is_too_large = int(request.headers.get("content-length", 0)) > self._most_mb * 2**20
        refusal = self._refusal(request) or (refused(413, too_large) if is_too_large else None)
        await (refusal or self._app)(scope, counted, send)


def refused(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


def names_loopback(request: Request) -> bool:
    """Or a site could point its own name at this machine."""
    name = request.headers.get("host", "")
    return name.removesuffix(f":{name.rpartition(':')[2]}").strip("[]") in LOOPBACK_NAMES


def is_from_another_site(request: Request) -> bool:
    """A browser says so, and lets any page that it shows send a form anywhere."""
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


@contextmanager
def listening(host: str, port: int) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ProjectError(
            f"Port {port} cannot be used: {error.strerror}. Give another --port."
        ) from error
    with listener:
        # Or each small answer would wait 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener


def run(app: ASGIApp, listener: socket.socket, certificate: str | None = None) -> None:
    """Until Ctrl-C or SIGTERM, after which the requests in hand are still answered."""
    config = uvicorn.Config(
        app,
        log_level="error",
        lifespan="off",
        ws="none",
        ssl_certfile=certificate,
        # Longer than clients and proxies keep an idle connection, or they would reuse a closed one.
        timeout_keep_alive=75,
    )
    uvicorn.Server(config).run([listener])
