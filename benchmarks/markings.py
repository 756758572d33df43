"""Drawn dashcam frames, each with an arrow and another marking, and the figure for each kind."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from roads import LANE_M, dashcam_frame, drawing, lying
from support import corner_error

from benchmarks.costs import heading, row
from benchmarks.inputs import SEED
from pipeline_core.engine.finder import Finder
from pipeline_core.targets.render import Source, render_target

FRAMES, FOUND_PX, WRONG_PX = 200, 5, 15
ARROWS = ["us-left-short", "us-right-short", "us-straight-short", "us-straight-left"]
WORDS = ["stop", "slow", "only", "bus", "lane", "ahead", "school", "xing"]
NUMBERS = ["7", "17", "25", "30", "35"]


def number(text):
    """In Pillow's own font, which the pretraining does not use."""
    sheet = Image.new("L", (600, 400))
    ImageDraw.Draw(sheet).text((40, 20), text, 255, ImageFont.load_default(300), stroke_width=5)
    with tempfile.TemporaryDirectory() as folder:
        sheet.save(path := Path(folder, "number.png"))
        return render_target(Source(path, text, "shape"))


def kinds():
    return {
        "Arrows": [drawing(name) for name in ARROWS],
        "Words": [drawing(f"word-{word}") for word in WORDS],
        "Numbers": [number(text) for text in NUMBERS],
        "A crossing": [drawing("crossing")],
        "A bicycle": [drawing("bicycle")],
    }


def frames(shapes):
    """Each with the kind, the shape and the corners of what it shows."""
    rng, others = np.random.default_rng(SEED), 2 * ["Words", "Numbers"] + list(shapes)[3:]
    for index in range(FRAMES):
        shown, lanes = [], rng.permutation([0, rng.choice([-1, 1])])
        for kind, lane in zip(["Arrows", others[index % len(others)]], lanes, strict=True):
            shape = rng.choice(shapes[kind])
            shown.append((kind, shape, lying(shape, LANE_M * lane, rng.uniform(8, 10))))
        markings = [(shape.mask, corners_xy) for _, shape, corners_xy in shown]
        yield dashcam_frame(markings, rng, rng.uniform(0.7, 1)), shown


def main():
    shapes, counts = kinds(), Counter()
    aligner = Finder([shape for own in shapes.values() for shape in own])
    for frame, shown in frames(shapes):
        counts.update((kind, "shown") for kind, _, _ in shown)
        for found in (one for one in aligner.align(frame) if one.verdict == "aligned"):
            errors_px = [corner_error(found.corners, corners_xy) for _, _, corners_xy in shown]
            kind, shape, _ = shown[np.argmin(errors_px)]
            error_px = min(errors_px) if found.target == shape.name else np.inf
            counts[kind, "found"] += error_px < FOUND_PX
            counts[kind, "wrong"] += error_px > WRONG_PX
    heading("Kind", "Found", "Wrong")
    for kind in shapes:
        row(kind, f"{counts[kind, 'found']} of {counts[kind, 'shown']}", counts[kind, "wrong"])
