"""Files that 0.1.0 put into a project, as this release wants them. Each is changed in place."""

import math
from collections.abc import MutableMapping
from typing import Any

Document = MutableMapping[str, Any]
# The shipped encoder needs this share of the steps that a dense head took from scratch.
TUNING_STEPS_SHARE = 1 / 6


def migrate_params(params: Document) -> None:
    """What is not as 0.1.0 wrote it is left for the check of the params to name."""
    if "format" in params or not all(
        isinstance(params.get(key), dict) for key in ("homonav", "retraining", "profiles")
    ):
        return
    shared = params["homonav"]
    owns = [
        p["homonav"]
        for p in params["profiles"].values()
        if isinstance(p, dict) and isinstance(p.get("homonav"), dict)
    ]
    for own in owns:
        if own.get("head", shared.get("head")) != "dense":
            own.setdefault("views", {})["bend"] = 0
        elif isinstance(own.get("steps"), int):
            own["steps"] = math.ceil(own["steps"] * TUNING_STEPS_SHARE)
    for section in (shared, *owns):
        section.pop("lattice", None)
        if section.get("head") == "dense":
            section["head"] = "encoder"
    shared["encoder"] = {"rate_share": 0.25, "made_up_share": 0.25, "made_up": 400}
    shared.setdefault("views", {}).update(bend=0.02, cropped=0.3)
    params["retraining"]["scenes_per_target"] = 24
    for gone in ("warm_start", "bundle"):
        params.pop(gone, None)
    params["format"] = 2


def migrate_graph(graph: Document, template: Document) -> None:
    """Stages, params and dependencies that a user has added stay."""
    stages = graph["stages"]
    if "hash_code" in stages:
        return
    for name, ours in template["stages"].items():
        theirs = stages.setdefault(name, ours)
        for key in (
            key for key in ("deps", "params", "outs") if key in theirs and theirs is not ours
        ):
            own = [
                item
                for item in theirs[key]
                if item not in (*ours.get(key, []), "warm_start", "bundle")
                and not str(item).startswith("${code}")
            ]
            theirs[key] = [*ours.get(key, []), *own]
            if not theirs[key]:
                del theirs[key]


def migrate_experiments(tables: Document) -> None:
    for table in tables.values():
        for variant in table.get("variants", {}).values():
            if variant.get("homonav.head") == "dense":
                variant["homonav.head"] = "encoder"
