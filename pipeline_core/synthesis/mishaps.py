"""What befalls a picture and leaves it the same one: covers, pens, wear, glare and other light."""

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import grey, scaled_wh, size_wh
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.drawings import word
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.roads import blobs


def cover(rng: np.random.Generator, materials: Materials, rgb: Array) -> tuple[Array, Array]:
    """A hand, a sticker or anything else in front of it, and the mask of that."""
    wh, mask = np.array(size_wh(rgb)), np.zeros(rgb.shape[:2], np.uint8)
    angle = 0 if rng.random() < 0.3 else rng.uniform(0, 180)
    box = tuple(rng.random(2) * wh), tuple(wh * rng.uniform(0.08, 0.7, 2)), angle
    if rng.random() < 0.35:
        cv2.ellipse(mask, box, (255,), -1)
    else:
        cv2.fillPoly(mask, [cv2.boxPoints(box).astype(np.int32)], (255,))
    colour = rng.integers(0, 256, rng.choice([1, 3, 3])) * np.ones(3)
    if rng.random() < 0.5:
        front = clutter(rng, materials.photos, scaled_wh(tuple(wh), 0.5), 0.3)
        front = cv2.resize(front, size_wh(rgb))
    else:
        front = np.full_like(rgb, colour)
        if rng.random() < 0.25:
            x, y = np.subtract(box[0], (box[1][0] / 2, 0)).astype(int).tolist()
            ink = rng.integers(0, 256, 3).tolist()
            cv2.putText(front, word(rng), (x, y), 0, min(box[1]) / 90, ink, 2, cv2.LINE_AA)
    return cv2.copyTo(front, mask, rgb.copy()), mask


def filled_in(rng: np.random.Generator, rgb: Array) -> Array:
    """Handwriting, ticks and filled bubbles."""
    marked, wh = rgb.copy(), np.array(size_wh(rgb))
    pen = [(20, 20, 25), (25, 40, 140), (70, 70, 70), (170, 30, 30)][rng.integers(4)]
    height = np.sqrt(wh.prod()) * rng.uniform(0.015, 0.08)
    is_bubbles, width = rng.random() < 0.25, max(1, round(height * rng.uniform(0.05, 0.15)))
    for _ in range(rng.integers(20, 150) if is_bubbles else rng.integers(1, 16)):
        start_xy = rng.random(2) * wh
        if is_bubbles:
            cv2.circle(marked, start_xy.astype(int).tolist(), int(height / 4) + 1, pen, -1)
            continue
        count = int(rng.integers(4, 40))
        knots = rng.normal(0, 0.35 * height, (count, 2)) + np.arange(count)[:, None] * (
            height / 4,
            0,
        )
        curve = cv2.resize(knots, (2, 6 * count), interpolation=cv2.INTER_CUBIC) + start_xy
        cv2.polylines(marked, [np.int32(16 * curve)], False, pen, width, cv2.LINE_AA, 4)
    return marked


def worn(rng: np.random.Generator, rgb: Array) -> Array:
    """Flaked down to its ground, or to bare paper."""
    size_px = np.sqrt(rgb.size / 3)
    field = sum(
        blobs(rng, size_wh(rgb), size_px * share) for share in (0.2, rng.uniform(0.01, 0.06))
    )
    ground = np.median(rgb[::4, ::4], axis=(0, 1)) if rng.random() < 0.5 else rng.integers(120, 256)
    return _blended(rgb, np.full_like(rgb, ground), np.subtract(field, rng.uniform(1.2, 2.8)) * 4)


def glared(rng: np.random.Generator, rgb: Array) -> Array:
    """A lamp's highlight, or a reflection in its glass."""
    field = blobs(rng, size_wh(rgb), np.sqrt(rgb.size / 3) * rng.uniform(0.1, 0.5))
    share = (field - rng.uniform(0.3, 1.5)) * np.exp(rng.uniform(-0.5, 2.5))
    return _blended(rgb, np.full_like(rgb, 255), share.clip(max=rng.uniform(0.4, 1.5)))


def behind_glass(rng: np.random.Generator, materials: Materials, rgb: Array) -> Array:
    """The room's faint reflection, and the glints of its lamps."""
    wh, size_px = size_wh(rgb), np.sqrt(rgb.size / 3)
    room = cv2.resize(clutter(rng, materials.photos, scaled_wh(wh, 0.5), 0.2), wh)
    light = cv2.convertScaleAbs(room, alpha=rng.uniform(0, 0.25))
    for x, y in (rng.random((rng.integers(12), 2)) * wh).astype(int).tolist():
        axes = (1 + size_px * rng.uniform(0.003, 0.025, 2)).astype(int).tolist()
        cv2.ellipse(light, (x, y), axes, 0, 0, 360, (rng.uniform(20, 110),) * 3, -1)
    light = cv2.GaussianBlur(light, (0, 0), 0.5 + size_px * rng.uniform(0, 0.008))
    return cv2.add(cv2.convertScaleAbs(rgb, alpha=rng.uniform(0.5, 1)), light)


def reprinted(rng: np.random.Generator, rgb: Array) -> Array:
    """By another maker, with bolder or lighter strokes that lie a little differently."""
    wh, size_px = size_wh(rgb), np.sqrt(rgb.size / 3)
    reach = size_px * rng.uniform(0, 0.007)
    moved = _displaced(rgb, *(reach * blobs(rng, wh, size_px / 6) for _ in "xy"))
    bolder = (cv2.erode if rng.random() < 0.5 else cv2.dilate)(moved, np.ones((3, 3)))
    return cv2.addWeighted(moved, (kept := rng.random()), bolder, 1 - kept, 0)


def creased(rng: np.random.Generator, rgb: Array) -> Array:
    """Sharp folds, which no smooth bend follows, with their shading."""
    wh, size_px = size_wh(rgb), np.sqrt(rgb.size / 3)
    first, second = (np.abs(blobs(rng, wh, size_px / rng.uniform(3, 10))) for _ in range(2))
    reach = size_px * rng.uniform(0.002, 0.012)
    folded = _displaced(rgb, reach * (first - 0.8), reach * (second - 0.8))
    slope = cv2.Sobel(first + second, cv2.CV_32F, 1, 0)
    light = 0.9 + np.tanh(slope / (2 * slope.std())) * np.float32(rng.uniform(0.05, 0.3))
    return cv2.multiply(folded, cv2.merge([light] * 3), dtype=cv2.CV_8U)


def in_other_light(rng: np.random.Generator, materials: Materials, rgb: Array) -> Array:
    """As night, another season or infrared changes a view: outlines stay, and tones do not."""
    wh, size_px = size_wh(rgb), np.sqrt(rgb.size / 3)
    tones = np.linspace(0, 255, 5) + rng.normal(0, 45, 5)
    # Heat has nothing to do with brightness.
    tones = rng.permutation(tones) if rng.random() < 0.25 else tones
    table = np.interp(np.arange(256), np.linspace(0, 255, 5), tones).clip(0, 255).astype(np.uint8)
    mixing = np.eye(3) * rng.random() + rng.normal(0.25, 0.3, (1, 3))
    other = cv2.LUT(cv2.transform(rgb, mixing / max(0.5, mixing.sum(axis=1).mean())), table)
    if rng.random() < 0.6:
        other = np.dstack([grey(other)] * 3)
    # Leaves, shadows and lamps come and go.
    foreign = grey(clutter(rng, materials.photos, wh, 0.2))
    foreign = cv2.addWeighted(foreign, 1, cv2.blur(foreign, (25, 25)), -1, 128)
    changed = cv2.addWeighted(cv2.blur(other, (9, 9)), 1, np.dstack([foreign] * 3), 1, -128)
    field = blobs(rng, wh, size_px * rng.uniform(0.05, 0.25))
    return _blended(other, changed, 0.6 * field + rng.uniform(0.1, 0.7))


def photographed(rng: np.random.Generator, rgb: Array, most_blur_px: float) -> Array:
    """Uneven light, a camera's lens and sensor, and JPEG."""
    wh = size_wh(rgb)
    light = blobs(rng, wh, max(wh) * rng.uniform(0.3, 1))
    light = np.tanh(8 * light) if rng.random() < 0.15 else light
    exposure = np.exp(rng.normal(-0.15, 0.25) - 2 * rng.random() * (rng.random() < 0.12))
    gain = np.exp(np.float32(rng.uniform(0, 0.25)) * light) * np.float32(exposure)
    saturation = rng.uniform(0.5, 1.2) * (rng.random() < 0.9)
    mixing = np.diag(rng.normal(1, 0.07, 3)) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    rgb = cv2.transform(rgb, np.column_stack([mixing, np.full(3, rng.uniform(-10, 30))]))
    rgb = cv2.multiply(rgb, cv2.merge([gain] * 3), dtype=cv2.CV_8U)
    blur_px = 0.3 * (max(most_blur_px, 0.4) / 0.3) ** rng.random()
    if rng.random() < 0.2:
        streak = np.zeros((2 * int(2 * blur_px) + 3,) * 2, np.float32)
        cv2.line(streak, (0, int(rng.integers(len(streak)))), (len(streak), len(streak) // 2), (1,))
        streak = streak + streak[::-1, ::-1]
        rgb = cv2.filter2D(rgb, -1, (streak.T if rng.random() < 0.5 else streak) / streak.sum())
    else:
        rgb = cv2.GaussianBlur(rgb, (0, 0), blur_px)
    gamma = np.exp(rng.normal(0, 0.22))
    rgb = cv2.LUT(rgb, np.uint8(255 * np.linspace(0, 1, 256) ** gamma))
    noise = rng.standard_normal(rgb.shape[:2], np.float32) * np.float32(6 * rng.random() ** 2)
    rgb = cv2.add(rgb, cv2.merge([noise * np.float32(exposure**0.5)] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.3:
        rgb = cv2.addWeighted(rgb, 1.8, cv2.GaussianBlur(rgb, (5, 5), 1.2), -0.8, 0)
    _, stored = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
    return np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR))


def _displaced(rgb: Array, across: Array, down: Array) -> Array:
    x, y = across + np.arange(rgb.shape[1]), down + np.arange(len(rgb))[:, None]
    maps = x.astype(np.float32), y.astype(np.float32)
    return cv2.remap(rgb, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _blended(under: Array, above: Array, share: Array) -> Array:
    share = share.clip(0, 1).astype(np.float32)
    return cv2.blendLinear(above, under, share, 1 - share)
