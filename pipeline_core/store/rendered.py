"""A project's targets/ as it is now. Each picture is rendered once, and read when it is needed."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from pipeline_core.errors import TargetError
from pipeline_core.files import files_under
from pipeline_core.geometry.plane import Array
from pipeline_core.store.cache import Cache, key_of
from pipeline_core.store.project import Project
from pipeline_core.targets.render import AT_ONCE, VERSION, Source, render_target
from pipeline_core.targets.sources import read_sources
from pipeline_core.targets.target import PARTS, Target


def current_targets(project: Project) -> list[Target]:
    cache, files = (
        Cache(project.scratch / "rendered"),
        [project.params, *files_under(project.targets)],
    )
    stats = [(path.name, path.stat()) for path in files]
    stamp = key_of(VERSION, [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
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

    side = load_params(project.params).render.longest_side
    return [
        (key_of(source.identity, source.regions, side, VERSION), source, side)
        for source in read_sources(project.targets)
    ]


def _pictures(target: Target) -> Mapping[str, Array]:
    return {part: np.frombuffer(target.encoded(part), np.uint8) for part in PARTS}


def _picture(project: Project, cache: Cache, key: str, part: str) -> bytes:
    def again() -> Mapping[str, Array]:
        for own, source, side in _jobs(project):
            if own == key:
                return _pictures(render_target(source, side))
        raise TargetError(f"A target in {project.targets} changed meanwhile. Run this again.")

    return cache.arrays(f"{key}-pictures", again)[part].tobytes()
