"""The guide's server. Only its own page may call it."""

import asyncio
import errno
import re
import secrets
import socket
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from pipeline_core.apps.guide.desk import Desk
from pipeline_core.apps.web import Gate, listening, names_loopback, refused, run
from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError, TargetError

# Interfaces of containers, virtual machines and tunnels, which a phone cannot reach.
VIRTUAL = re.compile(
    r"br-|bridge|virbr|docker|podman|cni|flannel|lx[cd]|incus|veth|vmnet|vmware|vbox|virtualbox"
    r"|u?tun|tap|wg|zt|tailscale",
    re.IGNORECASE,
)
WIRELESS = re.compile(r"wl|wi-?fi", re.IGNORECASE)
PAGES = {"/": "guide.html", "/guide.js": "guide.js", "/guide.css": "guide.css"}
MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def _refusal(secret: str, request: Request) -> Response | None:
    # Another site cannot send a header of its choosing without our leave.
    is_own = request.method == "GET" or "x-planemark" in request.headers
    given = request.scope["path"].removeprefix("/").partition("/")[0]
    knows_way = (
        secrets.compare_digest(given.encode(), secret.encode())
        if secret
        else names_loopback(request)
    )
    return None if is_own and knows_way else refused(403, "Open the link that the guide printed.")


def guide_app(desk: Desk, secret: str = "") -> Starlette:
    worker = ThreadPoolExecutor(1)

    def answering(
        work: Callable[[dict[str, str], bytes], Any],
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            asked = defaultdict(str, request.query_params)
            try:
                answer = await asyncio.wrap_future(worker.submit(work, asked, await request.body()))
            except (PlanemarkError, ClientDisconnect) as error:
                return JSONResponse({"error": str(error)}, 400, HEADERS)
            except OSError as error:
                say(f"planemark: {error}")
                return JSONResponse({"error": _not_saved(error)}, 400, HEADERS)
            return JSONResponse(answer, headers=HEADERS)

        return endpoint

    def page(name: str) -> Response:
        content = (files("pipeline_core.apps.guide") / name).read_bytes()
        return Response(content, headers=HEADERS, media_type=MEDIA[name.rpartition(".")[2]])

    posts: dict[str, Callable[[dict[str, str], bytes], Any]] = {
        "/frame": lambda q, jpeg: desk.look(q["visitor"], q["target"], q["view"], jpeg),
        "/capture": lambda q, jpeg: desk.capture(
            q["visitor"], q["target"], q["view"], jpeg, bool(q["anyway"]), q["replaces"]
        ),
        "/targets": lambda q, jpeg: desk.add_target(
            q["target"].strip(), _corners(q["corners"]), jpeg
        ),
    }
    routes = [Route(path, page(name), methods=["GET"]) for path, name in PAGES.items()]
    routes += [Route("/targets", answering(lambda q, _: desk.targets(q["target"])))]
    routes += [Route(path, answering(work), methods=["POST"]) for path, work in posts.items()]
    mount = Mount(f"/{secret}", routes=routes)
    return Starlette(
        routes=[mount], middleware=[Middleware(Gate, refusal=partial(_refusal, secret))]
    )


def _not_saved(error: OSError) -> str:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = (
        "its disk is full. Make room" if is_full else "it cannot write to the project. Mend that"
    )
    return f"The computer could not save this: {cause}, and try again."


def _corners(typed: str) -> list[list[float]]:
    try:
        return np.array(typed.split(","), float).reshape(4, 2).tolist()
    except ValueError as error:
        raise TargetError("A target needs four corners. Drag each to its place.") from error


def serve(desk: Desk, port: int, lan: bool) -> None:
    """Until Ctrl-C."""
    secret = secrets.token_urlsafe(16) if lan else ""
    with ExitStack() as stack:
        listener = stack.enter_context(listening("" if lan else "127.0.0.1", port))
        port, certificate = listener.getsockname()[1], None
        if lan:
            import segno
            import trustme

            addresses = _own_addresses()
            issued = trustme.CA().issue_cert(*addresses, "localhost")
            certificate = stack.enter_context(issued.private_key_and_cert_chain_pem.tempfile())
            links = [f"https://{address}:{port}/{secret}/" for address in addresses]
            segno.make(links[0]).terminal(sys.stderr, compact=True)
            say("The certificate is made for this run, so the browser will warn once.")
        else:
            links = [f"http://127.0.0.1:{port}/"]
        say("\n".join(f"Open {link}" for link in links))
        run(guide_app(desk, secret), listener, certificate)


def _own_addresses() -> list[str]:
    """The one that a phone is likeliest to reach comes first."""
    import psutil

    ranked = sorted(
        (
            address.address.startswith(("127.", "169.254.")),
            bool(VIRTUAL.match(name)),
            not WIRELESS.match(name),
            not address.address.startswith("192.168."),
            address.address,
        )
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET
    )
    return [address for *_, address in ranked]
