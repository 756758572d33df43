"""pretraining/params.yaml, parsed into frozen models. docs/model.md says what each key does."""

from pathlib import Path

from pydantic import PositiveFloat

from pipeline_core.media.typed_files import Strict, read_yaml, validate
from pipeline_core.store.params import Compute, Count, NetworkSide, Schedule, Share, Tuning, Views


class Sources(Strict):
    """Patterns, from the pretraining's folder."""

    photos: tuple[str, ...]
    cutouts: tuple[str, ...]
    fonts: tuple[str, ...]
    most_cutouts: Count


class Polish(Strict):
    """What a second, shorter training does otherwise."""

    steps: Count
    learning_rate: PositiveFloat
    cropped: Share
    least_squash: Share


class EncoderPretraining(Tuning):
    pictures: Count
    drawings: Count
    grounds: Count
    input_side: NetworkSide
    views: Views
    polish: Polish


class FitterPretraining(Schedule):
    designs: Count
    streets: Count


class Judging(Strict):
    frames: Count


class VerdictFitting(Strict):
    pictures: Count


class Calibrating(Strict):
    targets: Count
    scenes: Count


class PretrainingParams(Strict):
    name: str
    seed: int
    compute: Compute
    sources: Sources
    encoder: EncoderPretraining
    fitter: FitterPretraining
    judge: Judging
    calibration: Calibrating
    verdict: VerdictFitting


def load_pretraining_params(path: Path) -> PretrainingParams:
    return validate(PretrainingParams, read_yaml(path), path)
