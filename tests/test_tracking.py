import json
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from support import REPOSITORY, TILTED, corner_error, filmed, ground, label, pasted

from pipeline_core.apps.track.harvest import MOST_FRAMES, _thinned
from pipeline_core.apps.track.tracker import _in_the_light_of
from pipeline_core.engine import reasons
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.texture import judge
from pipeline_core.geometry.plane import box_corners
from pipeline_core.media.video import read_frames
from pipeline_core.store.harvests import Harvested
from planemark import Tracker

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"


def test_a_moving_target_is_followed_without_drifting(astronaut):
    tracker, rng = Tracker.from_reference(ASTRONAUT), np.random.default_rng(0)
    tracker.track(filmed(astronaut.image, TILTED, rng))
    errors = []
    for step in range(40):
        true_xy = TILTED + 60 * np.sin(step / 6) + [[step, 0], [0, 0], [0, -step / 2], [0, 0]]
        (found,) = tracker.track(filmed(astronaut.image, true_xy, rng))
        errors.append(corner_error(found.corners, true_xy))
    assert max(errors) < 0.5


def test_a_held_target_is_seldom_judged_and_its_error_bar_holds(astronaut, monkeypatch):
    tracker, rng = Tracker(Finder([astronaut])), np.random.default_rng(0)
    monkeypatch.setattr(judge, "spot_evidence", inspection := Mock(wraps=judge.spot_evidence))
    holds = []
    for step in range(30):
        true_xy = TILTED + 60 * np.sin(step / 6)
        (found,) = tracker.track(filmed(astronaut.image, true_xy, rng))
        holds.append(corner_error(found.corners, true_xy) < found.error_px)
    assert 2 <= inspection.call_count <= 6
    assert np.mean(holds) > 0.8


@pytest.mark.parametrize(("confidence", "frames_held"), [(0.3, (1, 3)), (0.02, (0, 0))])
def test_a_doubt_must_be_strong_or_lasting_to_end_a_verdict(astronaut, confidence, frames_held):
    (sure,) = Finder([astronaut]).align(pasted(astronaut.image, TILTED))
    reason = reasons.another_edition(astronaut, np.zeros(2))
    doubted, answers = replace(sure, reason=reason, confidence=confidence), [sure]
    while len(answers) < 9 and not (last := _in_the_light_of(answers[-1], doubted)).reason:
        answers.append(last)
    assert frames_held[0] <= len(answers) - 1 <= frames_held[1]


def test_a_still_camera_is_steady_and_a_hidden_target_is_not_claimed(astronaut):
    tracker, rng = Tracker.from_reference(ASTRONAUT), np.random.default_rng(0)
    corners = np.array(
        [tracker.track(filmed(astronaut.image, TILTED, rng))[0].corners for _ in range(20)]
    )
    assert np.linalg.norm(np.diff(corners[3:], axis=0), axis=2).mean() < 0.05
    assert [tracker.track(ground()) for _ in range(2)] == [[], []]
    (found,) = tracker.track(filmed(astronaut.image, TILTED - 70, rng))
    assert corner_error(found.corners, TILTED - 70) < 0.5


def test_a_target_that_enters_later_is_found_while_another_is_held(astronaut, coffee):
    tracker, later_xy = Tracker(Finder([astronaut, coffee])), box_corners(660, 30, 750, 90)
    alone = pasted(astronaut.image, TILTED)
    assert [found.target for found in tracker.track(alone)] == ["astronaut"]
    both = pasted(cv2.resize(coffee.image, (90, 60), interpolation=cv2.INTER_AREA), later_xy, alone)
    *_, last = (tracker.track(both) for _ in range(60))
    assert sorted(found.target for found in last) == ["astronaut", "coffee"]


def test_a_look_alike_that_takes_a_held_targets_place_is_named_at_once(tmp_path):
    labels = [label(tmp_path, dose) for dose in ("250", "500")]
    tracker = Tracker(Finder(labels))
    frames = [pasted(shown.image, TILTED) for shown in labels for _ in range(3)]
    named = [[(one.target, one.verdict) for one in tracker.track(frame)] for frame in frames]
    assert named == [[("250", "aligned")]] * 3 + [[("500", "aligned")]] * 3


def test_the_command_writes_lines_and_both_videos(empty, clip):
    done = empty.planemark("track", clip, "--reference", ASTRONAUT, "--json", "--out", "out")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["frame"] for line in lines] == list(range(24))
    assert corner_error(lines[-1]["corners"], TILTED - 3 * 23) < 0.5
    assert (empty.root / "out/track.jsonl").read_text() == done.stdout
    assert len(list(read_frames(empty.root / "out/overlay.mp4"))) == 24
    fronts = [frame.pixels.astype(int) for frame in read_frames(empty.root / "out/rectified.mp4")]
    assert np.abs(fronts[0] - fronts[-1]).mean() < 6


def test_a_broken_video_or_one_without_the_target_changes_nothing(empty, clip):
    done = empty.planemark(
        "track", clip, "--reference", REPOSITORY / "targets/cat.jpg", "--out", "out"
    )
    assert "No target is in any of the 24 frames" in done.stderr
    (empty.root / "cut.mp4").write_bytes(clip.read_bytes()[:9000])
    empty.planemark("track", "cut.mp4", "--reference", ASTRONAUT, "--out", "out", status=1)
    assert not (empty.root / "out").exists()


def test_thinning_keeps_missed_frames_first_and_some_easy_ones():
    kept = _thinned(
        [Harvested(None, "", frame, 1.2 if frame % 2 else 0.1) for frame in range(1000)]
    )
    assert (len(kept), sum(one.is_missed for one in kept)) == (MOST_FRAMES, MOST_FRAMES * 3 // 4)
    assert kept[-1].frame == 999
