"""Which commit a run starts from, and what it uses that the commit lacks."""

import os
import subprocess
from dataclasses import dataclass

from pipeline_core.media.typed_files import read_yaml
from pipeline_core.store.project import Project

COMMIT, UNCOMMITTED, EXPERIMENT = "mlflow.source.git.commit", "uncommitted_changes", "experiment"
DIFF = "uncommitted.diff"
# Only what shapes a model: the diff goes to the history, and another file may hold a secret.
INPUTS = ["params.yaml", "dvc.yaml", "targets", "labelled", "harvest", "pipeline_core", "tasks"]


@dataclass(frozen=True)
class Origin:
    commit: str
    branch: str
    experiment: str
    # The changed and the new files by name, and then a patch. Empty if the commit has them all.
    changes: str

    @classmethod
    def of(cls, project: Project) -> Origin:
        """A DVC experiment's copy is a repository too, with its `-S` params as changes."""

        def git(*arguments: str) -> str:
            command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
            done = subprocess.run(command, cwd=project.root, capture_output=True)
            return done.stdout.decode(errors="replace")

        params = read_yaml(project.params)
        keys = {"backgrounds", "pair_photos"} & params.keys()  # The pretraining has neither.
        photos = [(project.root / str(params[key])).resolve() for key in sorted(keys)]
        inputs = [*INPUTS, *(str(p) for p in photos if p.is_relative_to(project.root))]
        patch = ["diff", "--no-color", "--no-ext-diff", "--relative", "HEAD"]
        return cls(
            git("rev-parse", "--verify", "--quiet", "HEAD").strip(),
            git("branch", "--show-current").strip(),
            os.environ.get("DVC_EXP_NAME", ""),
            git("status", "--porcelain", "--untracked-files=normal", "--", *inputs)
            + git(*patch, "--", *inputs),
        )

    @property
    def tags(self) -> dict[str, str]:
        tags = {
            COMMIT: self.commit,
            "mlflow.source.git.branch": self.branch,
            UNCOMMITTED: str(bool(self.changes) or not self.commit),
            EXPERIMENT: self.experiment,
        }
        return {key: value for key, value in tags.items() if value}


def in_words(tags: dict[str, str]) -> str:
    """Of a run's or a version's tags."""
    if tags.get(COMMIT, "none") == "none":
        return "no commit"
    words = f"commit {tags[COMMIT][:8]}"
    words += " with uncommitted changes" * (tags.get(UNCOMMITTED) == "True")
    return words + (f", as the experiment {tags[EXPERIMENT]}" if EXPERIMENT in tags else "")
