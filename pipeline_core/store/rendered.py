"""A project's targets/ as it is now. Each picture is rendered once, and read when it is needed."""

import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from pipeline_core.errors import PlanemarkError, TargetChangedError
from pipeline_core.files import files_under
from pipeline_core.geometry.plane import Array
from pipeline_core.store.cache import Cache, key_of
from pipeline_core.store.project import Project
from pipeline_core.targets.render import AT_ONCE, VERSION, Source, render_target
from pipeline_core.targets.target import PARTS, Target


def stamp_of(files: Iterable[Path]) -> str:
    """Changes whenever one of them does, and reads none."""
    stats = []
    for path in files:
        with suppress(FileNotFoundError):
            stats.append((path.name, path.stat()))
    return key_of(VERSION, [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def current_targets(project: Project) -> list[Target]:
    cache = Cache(project.scratch / "rendered")
    stamp = stamp_of([project.params, *files_under(project.targets)])
    listing = cache.arrays(stamp, lambda: _listing(project, cache))
    entries = [json.loads(text) for text in listing["entries"]]
    cache.keep_only(
        {stamp, *(entry["key"] + end for entry in entries for end in ("", "-pictures"))}
    )
    return [Target.of(entry, partial(_picture, project, cache, entry["key"])) for entry in entries]


def _listing(project: Project, cache: Cache) -> Mapping[str, Array]:
    def entry(key: str, source: Source, side: int) -> Mapping[str, Array]:
        target = render_target(source, side)
        cache.arrays(f"{key}-pictures", partial(_pictures, target))
        return {"entry": np.array(json.dumps(target.entry | {"key": key}).encode())}

    with ThreadPoolExecutor(AT_ONCE) as pool:
        kept = pool.map(lambda job: cache.arrays(job[0], partial(entry, *job)), _jobs(project))
        return {"entries": np.array([one["entry"].item() for one in kept], np.bytes_)}


def _jobs(project: Project) -> list[tuple[str, Source, int]]:
    """Each source with its key, and the size to render it at."""
    from pipeline_core.store.params import load_params
    from pipeline_core.targets.sources import read_sources

    side = load_params(project.params).render.longest_side
    return [
        (key_of(source.identity, source.regions, side, VERSION), source, side)
        for source in read_sources(project.targets)
    ]


def _pictures(target: Target) -> Mapping[str, Array]:
    return {part: np.frombuffer(target.encoded(part), np.uint8) for part in PARTS}


def _picture(project: Project, cache: Cache, key: str, part: str) -> bytes:
    def again() -> Mapping[str, Array]:
        with suppress(PlanemarkError, OSError):
            for own, source, side in _jobs(project):
                if own == key:
                    return _pictures(render_target(source, side))
        raise TargetChangedError(f"A target in {project.targets} changed meanwhile. Try again.")

    return cache.arrays(f"{key}-pictures", again)[part].tobytes()
