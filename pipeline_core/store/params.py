"""params.yaml, parsed into frozen models. docs/params.md says what each key does."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from pipeline_core.errors import ParamsError
from pipeline_core.files import require_format
from pipeline_core.media.typed_files import Key, Strict, dotted, read_yaml, suggestion, validate
from pipeline_core.store.migrations import migrate_params

FORMAT = 2
# dvc.yaml watches only these inside a profile, so no other may be set there.
PROFILE_SECTIONS = ["synthesize", "keypoints_stage1", "keypoints_stage2", "homonav", "pairs"]
FEW_SHAPES = 5
# The profile that only checks the wiring.
SMOKE = "smoke"


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("Give the lower end first")
    return pair


def _plain_name(name: str) -> str:
    # It goes into MLflow's queries and addresses.
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("Use only letters, digits, - and _")
    return name


Count = Annotated[int, Field(strict=True, ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Span = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ascending)]
NetworkSide = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
Ramp = tuple[NonNegativeFloat, NonNegativeFloat]
Matching = Literal["correlation", "concatenation", "subtraction"]


class Compute(Strict):
    device: Literal["auto", "cpu", "cuda", "mps"]
    workers: Count | None
    checkpoint_seconds: PositiveFloat
    ray_address: str | None


class Retraining(Strict):
    side_by_side: Count | None
    retries: Annotated[int, Field(strict=True, ge=0, le=10)]
    retry_seconds: NonNegativeFloat
    scenes_per_target: Count
    noise_sigmas: NonNegativeFloat
    tolerance: Share
    commit: bool


class Render(Strict):
    longest_side: Annotated[int, Field(ge=128, le=4096)]


class Poses(Strict):
    size: Span
    least_squash: Annotated[float, Field(gt=0, le=1)]
    keystone: Annotated[float, Field(ge=0, le=0.5)]
    occlusion: Share
    dashcam: Share
    wear: Share
    no_target: Annotated[float, Field(ge=0, lt=1)]


class TemplateViews(Strict):
    rotation_degrees: Annotated[float, Field(ge=0, le=180)]
    scale: Span
    translation: Annotated[float, Field(ge=0, le=0.5)]
    shear_degrees: Annotated[float, Field(ge=0, le=45)]
    geometric_share: Share
    part_share: Share
    photometric_share: Share
    solarize_share: Share
    elastic_share: Share
    worn_share: Share


class Synthesize(Strict):
    rows_per_shard: Count
    clutter_share: Share
    templates: TemplateViews
    scenes: Poses
    scene_side: Annotated[int, Field(ge=128, le=4096)]
    stage1_per_shape: Count
    stage2_per_shape: Count
    test_per_shape: Count
    backgrounds: Count
    validation_scenes: Count
    test_scenes_per_target: Count


class Schedule(Strict):
    steps: Count
    batch_size: Annotated[int, Field(strict=True, ge=2)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    warmup_share: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: Share
    optimizer: Literal["muon", "adam"]
    decay: Literal["linear", "cosine", "none"]
    patience: Count | None


class Tuning(Schedule):
    """A schedule that also trains a pretrained backbone."""

    backbone_rate_share: Share
    stem_share: Share


class KeypointLosses(Strict):
    """Each weight is [at the first step, at the last]."""

    equivariance: Ramp
    peakiness: Ramp
    mask_mass: Ramp
    mask_depth: Ramp
    spread: Ramp
    repulsion: Ramp
    reprojection: Ramp


class PrintedLosses(Strict):
    equivariance_rotation: NonNegativeFloat
    equivariance_affine: NonNegativeFloat
    mask: NonNegativeFloat
    peakiness: NonNegativeFloat
    repulsion: NonNegativeFloat
    reprojection: NonNegativeFloat


class KeypointTraining(Tuning):
    losses: KeypointLosses
    printed_losses: PrintedLosses


class KeypointsStage1(KeypointTraining):
    backbone: str
    head: Literal["light", "table1"]
    objective: Literal["repaired", "printed"]
    evened: bool
    dropout: Annotated[float, Field(ge=0, lt=1)]
    keypoints: Annotated[int, Field(ge=3, le=32)]
    input_side: NetworkSide
    width: Count


class Views(Poses):
    stable_warp: Share
    surroundings: Share
    several: bool
    cropped: Share
    bend: Annotated[float, Field(ge=0, le=0.2)]


class Grid(Strict):
    neck: Literal["straight", "pooled", "multi_resolution"]
    neighbourhood: Literal[0, 4, 8]
    background_weight: Share
    offset_weight: NonNegativeFloat
    keypoint_confidence_weight: NonNegativeFloat
    sample_confidence_weight: NonNegativeFloat


class EncoderTuning(Strict):
    rate_share: PositiveFloat
    made_up_share: Annotated[float, Field(ge=0, lt=1)]
    made_up: Count


class FineTuning(Strict):
    steps: Annotated[int, Field(strict=True, ge=0)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]


class HomoNav(Tuning):
    backbone: str
    head: Literal["encoder", "grid"]
    input_side: NetworkSide
    input_width: NetworkSide | None
    steps_for_targets: Count | None
    width: Count
    harvest_share: Share
    encoder: EncoderTuning
    grid: Grid
    views: Views
    fine_tuning: FineTuning

    def for_targets(self, photos: int, shapes: int) -> Self:
        """More targets get more steps, by the root of their number, and fewer by the cube root.

        Shapes share most of what there is to learn, so beyond a few they count for less.
        """
        count = photos + min(shapes, math.sqrt(FEW_SHAPES * shapes))
        ratio = count / (self.steps_for_targets or count)
        growth = max(ratio ** (1 / 2), ratio ** (1 / 3))
        return self.model_copy(update={"steps": math.ceil(self.steps * growth)})


class Pairs(Schedule):
    method: Literal["fit", "regressor"]
    backbone: str
    input_side: Annotated[int, Field(ge=64, le=1024)]
    matching: Matching
    transforms: Annotated[
        tuple[Literal["affine", "homography", "spline"], ...], Field(min_length=1)
    ]
    warping: Literal["pixels", "descriptors"]
    most_photos: Annotated[int, Field(strict=True, ge=2)]


class Evaluate(Strict):
    worst_cases: Count
    shape_scenes: Count
    augmented_per_photo: Count


class Params(Strict):
    """The shared sections with the chosen profile laid over them."""

    format: int
    name: Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_plain_name)]
    profile: str
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)]
    backgrounds: Path
    pair_photos: Path
    backbone_folder: Path | None
    processes: Annotated[int, Field(strict=True, ge=1, le=64)]
    compute: Compute
    retraining: Retraining
    render: Render
    synthesize: Synthesize
    keypoints_stage1: KeypointsStage1
    keypoints_stage2: KeypointTraining
    homonav: HomoNav
    pairs: Pairs
    evaluate: Evaluate


def load_params(path: Path, profile: str | None = None) -> Params:
    """Check every profile, and return the one named here or else in the file."""
    shared = read_yaml(path)
    if not isinstance(shared, dict) or not isinstance(shared.get("profiles"), dict):
        raise ParamsError(f"{path} has no `profiles` section. Restore it from a new project.")
    migrate_params(shared)
    if isinstance(shared.get("format"), int):
        require_format(path, shared["format"], FORMAT)
    profiles = shared.pop("profiles")
    checked = {str(name): _with_profile(path, shared, str(name), p) for name, p in profiles.items()}
    chosen = profile or shared.get("profile")
    if chosen is None or str(chosen) not in checked:
        hint = suggestion(str(chosen), list(checked))
        raise ParamsError(f"{path}: the profile {chosen!r} does not exist. {hint}")
    return checked[str(chosen)]


def _with_profile(path: Path, shared: dict[str, Any], name: str, profile: Any) -> Params:
    if not isinstance(profile, dict) or set(profile) != set(PROFILE_SECTIONS):
        held = ", ".join(map(str, profile)) if isinstance(profile, dict) else repr(profile)
        raise ParamsError(
            f"{path}: profiles.{name} holds {held}. Give it exactly {', '.join(PROFILE_SECTIONS)}."
        )

    def name_key(key: Key) -> str:
        shared_only = _holds(shared, key) and not _holds(profile, key)
        in_profile = key[0] in profile and not shared_only
        return dotted(("profiles", name, *key) if in_profile else key)

    return validate(Params, _laid_over(shared, profile) | {"profile": name}, path, name_key)


def _holds(content: Any, key: Key) -> bool:
    if not key or isinstance(content, list):
        return True
    return isinstance(content, dict) and key[0] in content and _holds(content[key[0]], key[1:])


def _laid_over(under: Any, above: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(above, dict)):
        return above
    return under | {key: _laid_over(under.get(key), value) for key, value in above.items()}
