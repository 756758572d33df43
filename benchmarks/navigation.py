"""Tracking and guidance against exact truth, with no trained model."""

import cv2
import numpy as np
from simulated_camera import FRAME_WH, Camera
from support import REPOSITORY, TILTED, corner_error, filmed, ground

from pipeline_core.apps.guide.guidance import Guidance
from pipeline_core.apps.guide.outlines import distance, reference_view
from pipeline_core.geometry.plane import homography_between
from pipeline_core.media.pyramid import Pyramid
from planemark import Aligner, Tracker

MOST_FRAMES = 600


def clips(aligner):
    (target,), tracker, rng = aligner.targets, Tracker(aligner), np.random.default_rng(0)
    picture = target.image

    def seen_at(corners_xy):
        found = tracker.track(filmed(picture, corners_xy, rng))
        return found[0].corners if found and found[0].verdict == "aligned" else None

    path = [TILTED + 50 * np.sin(step / 9 + np.arange(8).reshape(4, 2) / 9) for step in range(90)]
    error = np.median([corner_error(seen_at(xy), xy) for xy in path])
    still = np.array([seen_at(path[-1]) for _ in range(40)])[5:]
    jitter = np.sqrt(((still - still.mean(axis=0)) ** 2).sum(axis=2).mean())
    waits = []
    for hidden in range(1, 7):
        for _ in range(hidden):
            tracker.track(ground())
        waits.append(next(n for n in range(1, 99) if seen_at(path[14 * hidden]) is not None))
    print(
        f"{target.name}: median {error:.2f} px, jitter {jitter:.3f} px, back by frame {max(waits)}"
    )


def guided(aligner, seed):
    """How far from the wanted view the capture is, and after how many frames."""
    (target,), rng = aligner.targets, np.random.default_rng(seed)
    camera, tracker, picture = Camera(rng, target.aspect), Tracker(aligner), Pyramid(target.image)
    guidance = Guidance(reference_view(target, FRAME_WH), FRAME_WH)
    for frame in range(MOST_FRAMES):
        view = picture.view(
            homography_between(camera.corners_xy, target.corners_xy), FRAME_WH, cv2.BORDER_CONSTANT
        )
        instruction = guidance.instruct(next(iter(tracker.track(view)), None))
        if instruction == "capture":
            return distance(camera.corners_xy, guidance.wanted_xy), frame
        camera.obey(instruction)
    return np.inf, MOST_FRAMES


def main():
    aligners = [
        Aligner.from_reference(REPOSITORY / f"targets/{n}.jpg") for n in ("astronaut", "coffee")
    ]
    for aligner in aligners:
        clips(aligner)
    distances, frames = np.array([guided(aligners[seed % 2], seed) for seed in range(100)]).T
    captured = np.sum(distances < 0.02)
    print(f"{captured} of 100 captured within 2%, after {np.median(frames):.0f} frames")
