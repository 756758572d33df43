"""The service's targets, kept in a folder that each of its workers opens."""

import shutil
import tempfile
import weakref
from pathlib import Path
from threading import Lock

from pipeline_core.apps.aligner import Aligner
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import add_sources, set_aside


class Saved:
    """An aligner as it was at one time. Its folder goes when no request holds it any longer."""

    def __init__(self, aligner: Aligner) -> None:
        holder = tempfile.mkdtemp(prefix="planemark-")
        weakref.finalize(self, shutil.rmtree, holder, ignore_errors=True)
        self.root = Path(holder, "model")
        aligner.save(self.root)


class ProjectShelf:
    """Changes are made in targets/, which the workers follow as they follow the champion."""

    def __init__(self, project: Project) -> None:
        self.current, self._lock = project, Lock()
        self.aligner = Aligner.load(project.root)

    def add(self, source: Source) -> None:
        with self._lock:
            add_sources([source], self.current.targets)

    def remove(self, name: str) -> None:
        with self._lock:
            set_aside(name, self.current.targets, self.current.removed)


class PassingShelf:
    """Changes last until the service stops."""

    def __init__(self, aligner: Aligner) -> None:
        self.aligner, self._lock = aligner, Lock()
        self.current = Saved(aligner)

    def add(self, source: Source) -> None:
        said = {key: getattr(source, key) for key in ("box", "corners", "size_mm", "regions")}
        with self._lock:
            self.aligner.add(source.read(), source.name, **said)
            self.current = Saved(self.aligner)

    def remove(self, name: str) -> None:
        with self._lock:
            self.aligner.remove(name)
            self.current = Saved(self.aligner)


type Shelf = ProjectShelf | PassingShelf
