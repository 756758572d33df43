"""The object that a program holds: targets that may change, and the finder for them as they are."""

import gc
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.apps.opening import Contents, project_contents, project_stamp
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import (
    NoTargetError,
    PlanemarkError,
    TargetChangedError,
    TargetError,
    UnknownTargetError,
)
from pipeline_core.media.images import Encoded, PictureSource, in_memory, read_pixels
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import ANCHORS, new_bundle, read_bundle
from pipeline_core.store.cache import Cache
from pipeline_core.store.model import shipped_model
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.svg import is_svg
from pipeline_core.targets.target import Target, name_key


class Aligner:
    """Finds targets in photos. Threads may share one, also while its targets change.

    `threads` also sets OpenCV's and numpy's, which hold for the whole process.
    """

    def __init__(self, *, threads: int | None = None) -> None:
        self._threads, self._lock = threads, RLock()
        self._loaded = Contents([], shipped_model(), Cache())
        self._project: Project | None = None
        self._stamp: str | None = None
        # By `name_key`: what was added since, and None for what was removed.
        self._changes: dict[str, Target | None] = {}
        self._anchors: dict[str, Any] = {}
        self._finder: Finder | None = None

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> Self:
        """Open a saved model with its targets, or follow a project's targets/ and champion."""
        aligner, project = cls(threads=threads), Project(Path(folder).resolve())
        if project.exists:
            aligner._project = project
            aligner._reopen(project)
        else:
            bundle = read_bundle(Path(folder))
            aligner._loaded = Contents(bundle.targets, bundle.model, bundle.cache)
        return aligner

    @classmethod
    def from_reference(
        cls,
        path: PictureSource,
        box: ArrayLike | None = None,
        threads: int | None = None,
        size_mm: ArrayLike | None = None,
        *,
        bgr: bool = False,
    ) -> Self:
        """Look for one picture, or for its `box`. Only an SVG can be a shape."""
        aligner, source = cls(threads=threads), described(path, bgr, box=box, size_mm=size_mm)
        is_drawing = isinstance(source.picture, Encoded) and is_svg(source.picture)
        target = render_target(source if is_drawing else replace(source, kind="photo"))
        aligner._changes[name_key(target.name)] = target
        return aligner

    def __reduce__(self) -> tuple[Any, ...]:
        """As it is now, and whole: the copy reads no file and follows no project."""
        with self._lock:
            targets, anchors = self.targets, Cache(memory={})
            if targets:
                self.finder.catalogue.copied_to(anchors)
            return _restored, (Contents(targets, self._loaded.model, anchors), self._threads)

    @property
    def targets(self) -> list[Target]:
        with self._lock:
            self._follow()
            known = {name_key(target.name): target for target in self._loaded.targets}
            return list(filter(None, (known | self._changes).values()))

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    def add(
        self,
        picture: PictureSource,
        name: str | None = None,
        *,
        box: ArrayLike | None = None,
        corners: ArrayLike | None = None,
        size_mm: ArrayLike | None = None,
        regions: Mapping[str, ArrayLike] | None = None,
        bgr: bool = False,
    ) -> str:
        """As `planemark add`, but it writes no file. Returns the name, by default the file's."""
        from pipeline_core.targets.sources import require_usable_name

        if name is None and not isinstance(picture, str | Path):
            raise TargetError("The picture has no file name. Give it a `name`.")
        said = {"box": box, "corners": corners, "size_mm": size_mm, "regions": regions}
        require_usable_name(source := described(picture, bgr, name, **said))
        target = render_target(source)
        with self._lock:
            if name_key(target.name) in map(name_key, self.names):
                raise TargetError(f"There is already a target {target.name!r}. Remove it first.")
            self._changes[name_key(target.name)] = target
            self._drop_finder()
        return target.name

    def remove(self, name: str) -> None:
        """From this object. No file is touched."""
        with self._lock:
            if name_key(name) not in map(name_key, self.names):
                raise UnknownTargetError(f"There is no target {name!r}.")
            self._changes[name_key(name)] = None
            self._drop_finder()

    def save(self, folder: str | Path) -> None:
        """The model and the targets, for `load` or `--model`. It replaces only an earlier one."""
        with (
            self._lock,
            new_bundle(Path(folder), targets := self.targets, self._loaded.model) as at,
        ):
            if targets:
                self.finder.catalogue.copied_to(Cache(at / ANCHORS))

    def align(
        self, source: PictureSource, most: int | None = None, *, bgr: bool = False
    ) -> list[Alignment]:
        """Every target found, aligned ones first. The search stops once `most` have aligned."""
        photo = Pyramid.open(source, bgr)
        return self.using(lambda finder: finder.search(photo, most))

    def using[Result](self, work: Callable[[Finder], Result]) -> Result:
        """Do the work, and again if a project's target is changed under it."""
        while True:
            stamp = self._stamp
            try:
                return work(self.finder)
            except TargetChangedError:
                with self._lock:
                    self._follow()
                if self._stamp == stamp:
                    raise

    @property
    def finder(self) -> Finder:
        """Made when it is first needed, so that many changes cost one index."""
        with self._lock:
            self._follow()
            if self._finder is None:
                if not (targets := self.targets):
                    raise NoTargetError("There is no target to look for. Add one first.")
                _, model, cache = self._loaded
                if self._changes:  # A project's cache is for the project's own targets.
                    folders = list(filter(None, [cache.folder, *cache.others]))
                    self._anchors |= cache.memory or {}
                    cache = Cache(None, folders, self._anchors)
                self._finder = Finder(targets, model, self._threads, cache)
                cache.keep_only(self._finder.catalogue.cache_keys)
            return self._finder

    def _drop_finder(self) -> None:
        if self._finder:
            self._finder = None
            gc.collect()  # Its caches refer to themselves.

    def _follow(self) -> None:
        """A file that is half copied or mistyped must not stop a service."""
        try:
            if self._project and project_stamp(self._project) != self._stamp:
                self._reopen(self._project)
        except (PlanemarkError, OSError) as error:
            warnings.warn(f"The earlier targets and model stay in use: {error}", stacklevel=2)

    def _reopen(self, project: Project) -> None:
        """Until it has stood still, so that no model is read half before and half after."""
        while self._stamp != (stamp := project_stamp(project)):
            self._stamp = stamp
            try:
                self._loaded = _keeping(self._loaded, project_contents(project))
                self._drop_finder()
            except (PlanemarkError, OSError):
                if project_stamp(project) == stamp:
                    raise


def described(picture: PictureSource, bgr: bool, name: str | None = None, **said: Any) -> Source:
    """What is said of it is checked as a NAME.yaml is."""
    held = in_memory(picture, bgr)
    path = Path(picture if isinstance(picture, str | Path) else name or "reference")
    # A copy, since the caller may go on drawing in its array.
    pixels = held if isinstance(held, Encoded) else np.array(read_pixels(held))
    if all(value is None for value in said.values()):
        return Source(path, path.stem if name is None else name, picture=pixels)
    from pipeline_core.media.typed_files import validate
    from pipeline_core.targets.sources import Notes

    return validate(Notes, said, path).on(path, path.stem if name is None else name, pixels)


def _keeping(before: Contents, now: Contents) -> Contents:
    """A target that has not changed stays the same object, and so keeps what is cached for it."""
    known = {repr(target.entry): target for target in before.targets}
    return now._replace(targets=[known.get(repr(target.entry), target) for target in now.targets])


def _restored(contents: Contents, threads: int | None) -> Aligner:
    aligner = Aligner(threads=threads)
    aligner._loaded = contents
    return aligner
