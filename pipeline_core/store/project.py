"""Where things lie in a project folder."""

from dataclasses import dataclass
from pathlib import Path

from pipeline_core.errors import ProjectError
from pipeline_core.files import files_under


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls) -> "Project | None":
        """The project that holds the current folder."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if cls(folder).exists:
                return cls(folder)
        return None

    @classmethod
    def here(cls, other_way: str = "") -> "Project":
        if project := cls.find():
            return project
        raise ProjectError(
            f"{Path.cwd()} is not in a Planemark project. Make one with `planemark init DIR`."
            + other_way
        )

    @property
    def exists(self) -> bool:
        return (self.root / "dvc.yaml").is_file() and self.params.is_file()

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def targets(self) -> Path:
        return self.root / "targets"

    @property
    def removed(self) -> Path:
        """The files of targets that were removed through the service."""
        return self.root / "removed"

    @property
    def labelled(self) -> Path:
        return self.root / "labelled"

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def history(self) -> Path:
        return self.root / "history"

    @property
    def videos(self) -> Path:
        return self.root / "videos"

    @property
    def harvest(self) -> Path:
        return self.root / "harvest"

    @property
    def previews(self) -> Path:
        return self.root / "previews"

    @property
    def references(self) -> Path:
        return self.root / "data/references"

    @property
    def shards(self) -> Path:
        return self.root / "data/shards"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def bundle(self) -> Path:
        return self.models / "bundle"

    @property
    def pairs(self) -> Path:
        return self.models / "pairs"

    @property
    def champion(self) -> Path:
        return self.models / "champion"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def report(self) -> Path:
        return self.reports / "report.html"

    @property
    def gate_report(self) -> Path:
        """How the bundle did against the shipped model."""
        return self.reports / "gate.json"

    @property
    def pointers(self) -> list[Path]:
        """The files in which DVC notes what it tracks outside the stages."""
        inputs = [
            f for one in (self.targets, self.labelled, self.harvest) for f in files_under(one)
        ]
        found = [*self.root.glob("?*.dvc"), *self.models.glob("*.dvc")]
        return found + [path for path in inputs if path.suffix == ".dvc"]

    @property
    def scratch(self) -> Path:
        """Locks, caches, checkpoints and Prefect's history. No result depends on it."""
        return self.root / ".planemark"
