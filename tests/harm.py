"""Made-up surfaces, damage with known places, and cameras that never take the same photo twice."""

import cv2
import numpy as np
from support import REPOSITORY

from pipeline_core.geometry.plane import box_corners, homography_between
from pipeline_core.media.images import decode, encode, read_rgb

KINDS = ("crack", "flake", "hole", "stain", "patch")
# The target lies this share of the photo's sides inside it.
BORDER = 0.08


def field(rng, wh, cells):
    """Smooth noise of about unit strength."""
    knots = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(knots, wh, interpolation=cv2.INTER_CUBIC)


def box_of(wh):
    return np.outer([BORDER, 1 - BORDER], wh).round().ravel().tolist()


def painting(rng, wh, name=None):
    """A photo, with a canvas's grain at any size."""
    paths = sorted((REPOSITORY / "backgrounds").glob(f"{name or '*'}.jpg"))
    picture = cv2.resize(read_rgb(rng.choice(paths)), wh, interpolation=cv2.INTER_CUBIC)
    grain = cv2.GaussianBlur(rng.standard_normal(wh[::-1], np.float32), (0, 0), 1.2)
    return 15 + np.float32(0.85) * picture + 10 * grain[..., None]


def poster(rng, wh):
    picture = np.uint8(painting(rng, wh).clip(0, 255))
    for _ in range(14):
        x, y = np.int32(rng.uniform(0, 0.9, 2) * wh).tolist()
        ink, ground = (rng.integers(0, 245, 3).tolist() for _ in range(2))
        size, words = rng.uniform(0.5, 2.5), "".join(rng.choice(list("Planemrk 0123"), 14))
        if rng.random() < 0.4:
            cv2.rectangle(picture, (x - 20, y - 80), (x + 300, y + 30), ground, -1)
        cv2.putText(picture, words, (x, y), 0, size, ink, int(1 + 2 * size), cv2.LINE_AA)
    return np.float32(picture)


def tracks(rng, wh):
    """Two-tone line work, as of an etching, a plan or a circuit."""
    picture = np.full((*wh[::-1], 3), 255, np.uint8)
    for _ in range(wh[0] * wh[1] // 14000):
        turns = np.pi / 4 * (rng.integers(8) + np.cumsum(rng.integers(-1, 2, 4)))
        steps = rng.uniform(20, 130, (4, 1)) * np.c_[np.cos(turns), np.sin(turns)]
        path = np.int32(rng.uniform(0, wh) + np.cumsum(steps, axis=0))
        width = int(rng.uniform(5, 22))
        cv2.polylines(picture, [path], False, (255,) * 3, width + 16, cv2.LINE_AA)
        cv2.polylines(picture, [path], False, (0,) * 3, width, cv2.LINE_AA)
        cv2.circle(picture, path[0].tolist(), width + 6, (0,) * 3, -1, cv2.LINE_AA)
    return np.float32(picture)


def harm(rng, picture, kind, xy):
    """In place. Returns the damage's box."""
    size, mask = min(picture.shape[:2]), np.zeros(picture.shape[:2], np.uint8)
    x, y = np.int32(xy)
    is_light = picture[y - 8 : y + 8, x - 8 : x + 8].mean() > 120
    colour = rng.uniform(10, 50) if is_light else rng.uniform(185, 235)
    colour, strength = colour + rng.uniform(-10, 10, 3), rng.uniform(0.65, 1)
    if kind == "crack":
        turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.3, 30))
        path = np.cumsum(rng.uniform(2, 5) * np.c_[np.cos(turns), np.sin(turns)], axis=0)
        path = np.int32(16 * (xy + path - path.mean(axis=0)))
        cv2.polylines(mask, [path], False, 255, 1, cv2.LINE_AA, 4)
    else:
        radii = {"flake": (3, 7), "nick": (4, 9), "hole": (8, 16)}
        radius = rng.uniform(*radii.get(kind, (0.03 * size, 0.08 * size)))
        turns = np.sort(np.arange(9) * 0.7 + rng.uniform(0, 0.5, 9))
        rim = radius * rng.uniform(0.7, 1.3, (9, 1)) * np.c_[np.cos(turns), np.sin(turns)]
        cv2.fillPoly(mask, [np.int32(xy + rim)], 255, cv2.LINE_AA)
    left, top, width, height = cv2.boundingRect(mask)
    alpha = mask / np.float32(255)
    if kind == "stain":
        alpha = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.15, 0.3) * radius)
        colours = [(140, 90, 40), (170, 140, 50), (80, 100, 50), (120, 50, 50)]
        colour, strength = rng.choice(colours), rng.uniform(0.2, 0.4)
    elif kind == "patch" and picture[mask > 0].mean() < 190:
        colour, strength = rng.uniform(220, 245) + rng.uniform(-4, 4, 3), rng.uniform(0.9, 1)
    elif kind == "nick":
        colour, strength = 255 * (not is_light), 1
    picture += np.float32(strength) * alpha[..., None] * (np.float32(colour) - picture)
    return [left, top, left + width, top + height]


def spots(rng, wh, count):
    """Well apart, and on the target."""
    cells = rng.permutation(9)[:count, None] // (1, 3) % 3
    return (BORDER + (1 - 2 * BORDER) * (cells + rng.uniform(0.35, 0.65, (count, 2))) / 3) * wh


def photographed(rng, picture, unlike=1.0, sheen=0.0):
    """By another camera, in another light. At 0 both are the same and only the noise differs."""
    wh = picture.shape[1::-1]
    frame_xy = box_corners(*box_of(wh))
    moved_xy = frame_xy + unlike * rng.normal(0, 0.012 * min(wh), (4, 2))
    y, x = np.mgrid[: wh[1], : wh[0]].astype(np.float32)
    places = cv2.perspectiveTransform(np.dstack([x, y]), homography_between(moved_xy, frame_xy))
    places += np.float32(0.7 * unlike) * np.dstack([field(rng, wh, 4), field(rng, wh, 4)])
    photo = cv2.remap(picture, places, None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
    photo = (photo.clip(0, 255) / 255) ** np.float32(np.exp(rng.normal(0, 0.12 * unlike)))
    mixing = np.diag(1 + rng.normal(-0.03, 0.04, 3) * unlike) + rng.normal(
        0, 0.015 * unlike, (3, 3)
    )
    photo = cv2.transform(photo, mixing) * (1 + 0.06 * unlike * field(rng, wh, 3))[..., None]
    if sheen:  # A window's reflection, a shadow, and a lamp's glints where a gloss is wrinkled.
        glow, shade = ((field(rng, wh, 6) - 1).clip(0, 1)[..., None] for _ in range(2))
        photo = photo * (1 - sheen * shade) + sheen * glow * (1 - photo / 2)
        slope = np.hypot(*(field(rng, wh, 4) + 0.2 * field(rng, wh, 30) for _ in range(2)))
        glints = np.exp(-((slope / 0.04) ** 2)) + 0.1 * np.exp(-((slope / 0.2) ** 2))
        photo += np.float32(sheen * rng.uniform(1, 4)) * glints[..., None]
    photo = cv2.GaussianBlur(255 * photo, (0, 0), 0.5 + unlike * rng.uniform(0, 0.8))
    photo += np.float32(unlike * rng.uniform(0, 0.8)) * (photo - cv2.blur(photo, (5, 5)))
    photo += np.float32(rng.uniform(1.5, 4)) * rng.standard_normal(photo.shape, np.float32)
    return decode(encode(np.uint8(photo.clip(0, 255)), "JPEG"))


def scanned(rng, picture):
    """In black and white, so that each scan's edges are ragged in their own way."""
    levels = cv2.GaussianBlur(photographed(rng, picture, 0.1)[..., 1], (0, 0), 1.2)
    ragged = cv2.GaussianBlur(rng.standard_normal(levels.shape, np.float32), (0, 0), 1.5)
    cut = 128 + rng.uniform(-30, 30) + 10 * field(rng, levels.shape[::-1], 8) + 90 * ragged
    return np.dstack([np.uint8(255) * (levels > cut)] * 3)


def visits(seed, surface, is_harmed=True, wh=(1100, 850), sheen=0.0):
    """Two photos, and the kind and box of each damage in the first one's pixels."""
    rng = np.random.default_rng(seed)
    picture = surface(rng, wh)
    later, places = picture.copy(), spots(rng, wh, 5 * is_harmed)
    if surface is tracks:
        edges_xy = np.argwhere(cv2.Canny(np.uint8(picture), 100, 200))[:, ::-1]
        nearest = [edges_xy[np.abs(edges_xy - xy).sum(axis=1).argmin()] for xy in places]
        truth = [("nick", harm(rng, later, "nick", xy)) for xy in nearest]
        return scanned(rng, picture), scanned(rng, later), truth
    truth = [(kind, harm(rng, later, kind, xy)) for kind, xy in zip(KINDS, places, strict=False)]
    return photographed(rng, picture, 0), photographed(rng, later, sheen=sheen), truth


def is_on(box, true_box):
    """Whether it overlaps, give or take a few pixels."""
    return bool((np.minimum(box[2:], true_box[2:]) + 8 > np.maximum(box[:2], true_box[:2])).all())
