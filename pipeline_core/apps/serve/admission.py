"""Which requests the service takes."""

import asyncio
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline_core.apps.web import is_from_another_site, names_loopback, refused

PAGE_FILES = "/docs/files"
# These tell nothing of any target or photo.
OPEN_TO_ALL = ("/health", "/docs", "/openapi.json")
SILENCE_SECONDS = 30


def refusal(token: str | None, request: Request) -> Response | None:
    if not token:
        is_own = names_loopback(request) and not is_from_another_site(request)
        return None if is_own else refused(403, "Call this service at 127.0.0.1 or localhost.")
    path = request.scope["path"]
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    is_right = secrets.compare_digest(given.encode("latin-1"), token.encode())
    if (
        path in OPEN_TO_ALL
        or path.startswith(PAGE_FILES)
        or (is_right and scheme.lower() == "bearer")
    ):
        return None
    return refused(401, "Send `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})


class Queue:
    """Holds so many uploads at once, and refuses more before it reads them."""

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._free = app, most

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def unless_stalled() -> Message:
            try:
                return await asyncio.wait_for(receive(), SILENCE_SECONDS)
            except TimeoutError as error:
                raise HTTPException(408, "The upload has stalled. Send it again.") from error

        if scope["method"] != "POST":
            await self._app(scope, receive, send)
        elif not self._free:
            busy = refused(503, "The queue is full. Try again soon.", {"Retry-After": "1"})
            await busy(scope, receive, send)
        else:
            self._free -= 1
            try:
                await self._app(scope, unless_stalled, send)
            finally:
                self._free += 1
