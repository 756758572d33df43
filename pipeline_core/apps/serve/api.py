"""The service's routes. Their docstrings are the text of its OpenAPI page."""

import asyncio
import json
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from pipeline_core.apps.aligner import described
from pipeline_core.apps.batch.gallery import RectifiedSize
from pipeline_core.apps.compare.comparison import Floor
from pipeline_core.apps.serve import jobs
from pipeline_core.apps.serve.admission import PAGE_FILES
from pipeline_core.apps.serve.shelf import Shelf
from pipeline_core.apps.web import refused
from pipeline_core.console import say
from pipeline_core.errors import NoTargetError, PlanemarkError, TargetError, UnknownTargetError
from pipeline_core.media.images import Encoded, suffix_for
from pipeline_core.targets.svg import is_svg
from pipeline_core.workers import Processes

Picture = Annotated[UploadFile, File()]
Box = Annotated[str | None, Form(description="x0,y0,x1,y1 in pixels", examples=[""])]
Size = Annotated[str | None, Form(description="The real size, as 210x297", examples=[""])]
Positive = Annotated[float | None, Query(gt=0, allow_inf_nan=False)]


def service(shelf: Shelf, workers: Processes) -> FastAPI:
    app = FastAPIOffline(
        title="Planemark",
        summary="Find and align flat things in photos.",
        version=version("planemark"),
        redoc_url=None,
        static_url=PAGE_FILES,
        # Only so that the page offers to send a token. The gate checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        exception_handlers=dict.fromkeys(
            (PlanemarkError, HTTPException, RequestValidationError, OSError, MemoryError), _failure
        ),
    )

    async def on_a_worker(job: jobs.Job) -> Any:
        held = shelf.current
        try:
            return await asyncio.wrap_future(workers.submit((held.root, job)))
        except BrokenExecutor:
            try:
                return await asyncio.to_thread(workers.alone, (held.root, job))
            except BrokenExecutor as error:
                raise MemoryError from error

    @app.post("/align")
    async def align(
        photo: Picture, most: Annotated[int | None, Query(ge=1)] = None
    ) -> list[dict[str, Any]]:
        """A result for each target found, or one that says why none was, as `align --json` has."""
        return await on_a_worker(partial(jobs.align, await _read(photo), most))

    @app.post("/rectify", response_class=Response, responses={200: {"content": {"image/png": {}}}})
    async def rectify(
        photo: Picture, target: str | None = None, scale: Positive = None, dpi: Positive = None
    ) -> Response:
        """The best aligned target, or the one that is named, as it looks from the front."""
        job = partial(jobs.rectify, await _read(photo), target, RectifiedSize(scale, dpi))
        return Response(await on_a_worker(job), media_type="image/png")

    @app.post("/compare")
    async def compare(
        before: Picture,
        after: Picture,
        box: Box = None,
        size_mm: Size = None,
        least_mm: Positive = None,
        least_px: Positive = None,
    ) -> list[dict[str, Any]]:
        """What changed on each target that both photos show, as `compare --json` has it.

        With a box or a size, or if there are no targets, the earlier photo is the reference.
        """
        earlier, later, first = await _read(before), await _read(after), None
        if box or size_mm or not await asyncio.to_thread(getattr, shelf.aligner, "targets"):
            first = described(earlier, False, "before", box=box, size_mm=size_mm, kind="photo")
        floor = Floor(least_mm, least_px)
        return await on_a_worker(partial(jobs.compare, earlier, later, floor, first))

    @app.get("/targets")
    def list_targets() -> list[dict[str, Any]]:
        return [
            {"name": one.name, "kind": one.kind, "size_mm": one.size_mm, "regions": [*one.regions]}
            for one in shelf.aligner.targets
        ]

    @app.post("/targets", status_code=201)
    async def add_target(
        picture: Picture,
        name: Annotated[
            str | None, Form(description="Instead of the file's", examples=[""])
        ] = None,
        box: Box = None,
        corners: Annotated[
            str | None, Form(description="Four x,y, clockwise from the top-left", examples=[""])
        ] = None,
        size_mm: Size = None,
        regions: Annotated[
            str | None, Form(description='As JSON: {"label": [10, 20, 200, 80]}', examples=[""])
        ] = None,
    ) -> dict[str, str]:
        """The next request finds it."""
        file = await _read(picture)
        said = {"box": box, "corners": corners, "size_mm": size_mm, "regions": _parsed(regions)}
        source = described(file, False, name or Path(file.name).stem, **said)
        # By what it is, since an upload may have any name or none.
        suffix = ".svg" if is_svg(file) else suffix_for(file)
        await asyncio.to_thread(shelf.add, replace(source, path=Path(f"picture{suffix}")))
        return {"name": source.name}

    @app.delete("/targets/{name}", status_code=204)
    def remove_target(name: str) -> None:
        """In a project, its files are moved to removed/."""
        shelf.remove(name)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


async def _read(upload: UploadFile) -> Encoded:
    return Encoded(await upload.read(), upload.filename or "The upload")


def _parsed(regions: str | None) -> Any:
    try:
        return json.loads(regions or "null")
    except ValueError as error:
        raise TargetError(f"regions is not JSON: {error}. Give names with their boxes.") from error


async def _failure(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refused(error.status_code, error.detail)
        case RequestValidationError():
            first = error.errors()[0]
            return refused(422, f"{first['loc'][-1]}: {first['msg']}. See /docs.")
        case UnknownTargetError():
            return refused(404, str(error))
        case NoTargetError():
            return refused(409, str(error))
        case MemoryError():
            return refused(413, "The picture needs more memory than there is. Scale it down.")
        case OSError():
            say(f"planemark: {error}")
            return refused(507, f"The change could not be stored: {error.strerror}.")
    return refused(422, str(error))
