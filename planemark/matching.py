"""Which pair model `match` uses."""

from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from pipeline_core.console import say
from pipeline_core.engine.match.matcher import Matcher
from pipeline_core.engine.match.result import Match
from pipeline_core.media.images import PictureSource
from pipeline_core.store.project import Project


def match(a: PictureSource, b: PictureSource) -> Match:
    """Align two images with the default model, which is made on first use."""
    return _default_matcher(None).match(a, b)


def open_matcher(model: Path | None, threads: int | None) -> Matcher:
    if not model and (project := Project.find()) and project.pairs.exists():
        model = project.pairs
    return Matcher.load(model, threads) if model else _default_matcher(threads)


@cache
def _default_matcher(threads: int | None) -> Matcher:
    from pipeline_core.files import fingerprint, whole_folder
    from pipeline_core.store.params import load_params
    from tasks.code_links import SOURCE
    from tasks.scaffold import TEMPLATE

    params = load_params(TEMPLATE / "params.yaml", "quick").pairs
    code = fingerprint(SOURCE / "pipeline_core/learn/pairs/descriptors.py")
    folder = user_cache_path("planemark") / f"{params.backbone}-{params.input_side}-{code}"
    if not folder.exists():
        from tasks.environment import prepare_for_training

        prepare_for_training()
        from filelock import FileLock

        from pipeline_core.learn.pairs.training import build_untrained_model

        with FileLock(folder.parent / "lock"):
            if not folder.exists():
                say(f"Making the default pair model in {folder}, once.")
                with whole_folder(folder) as partial:
                    build_untrained_model(partial, params)
    return Matcher.load(folder, threads)
