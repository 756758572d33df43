"""Made-up flat things: paintings, posters, forms, signs, logos, line art and codes."""

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import grey, resize, scaled_wh, size_wh
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.drawings import drawing, word
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.roads import blobs

SIGN_COLOURS = np.array(
    [(200, 25, 35), (20, 70, 160), (250, 200, 20), (15, 115, 70), (245, 245, 245), (15, 15, 15)]
)


def picture(rng: np.random.Generator, materials: Materials, size_px: int = 256) -> Array:
    """RGBA, with an area of about `size_px` squared."""
    aspect = np.exp(rng.normal(-0.05, 0.33 if rng.random() < 0.93 else 1.2)).clip(0.08, 12)
    sheet = _Sheet(rng, materials, scaled_wh((aspect**0.5, aspect**-0.5), size_px))
    kinds = {
        sheet.painting: 0.25,
        sheet.poster: 0.46,
        sheet.form: 0.08,
        sheet.sign: 0.09,
        sheet.logo: 0.06,
        sheet.line_art: 0.04,
        sheet.code: 0.02,
    }
    list(kinds)[rng.choice(len(kinds), p=list(kinds.values()))]()
    is_blank = sheet.alpha.mean() < 20 or (sheet.alpha.all() and grey(sheet.rgb).std() < 6)
    return picture(rng, materials, size_px) if is_blank else np.dstack([sheet.rgb, sheet.alpha])


class _Sheet:
    def __init__(self, rng: np.random.Generator, materials: Materials, wh: tuple[int, int]) -> None:
        self.rng, self.materials, self.wh = rng, materials, wh
        self.size = float(np.sqrt(wh[0] * wh[1]))
        self.rgb: Array = np.full((*wh[::-1], 3), rng.integers(205, 256), np.uint8)
        self.alpha: Array = np.full(wh[::-1], 255, np.uint8)

    def painting(self) -> None:
        self.rgb = self._photo(self.wh)
        self._figures(range(0, 4))
        if self.rng.random() < 0.35:
            self._mute()
        if self.rng.random() < 0.3:
            self._frame()

    def poster(self) -> None:
        rng = self.rng
        self.rgb = self._photo(self.wh) if rng.random() < 0.6 else self._wash()
        for _ in range(rng.integers(0, 4)):
            self._panel()
        self._figures(range(0, 4))
        if rng.random() < 0.25:
            self._mute()
        for _ in range(rng.integers(1, 5)):
            self._title(0.4, self._colour())
        for _ in range(rng.integers(0, 3)):
            self._small_print(self._colour())
        if rng.random() < 0.2:
            self._frame()

    def form(self) -> None:
        rng, ink = self.rng, np.full(3, self.rng.integers(90))
        for _ in range(rng.integers(0, 3)):
            self._title(0.12, ink)
        for _ in range(rng.integers(2, 7)):
            self._small_print(ink)
        for _ in range(rng.integers(0, 4)):  # Tables.
            low, high = np.sort(rng.random((2, 2)) * self.wh, axis=0)
            xs, ys = (np.linspace(low[i], high[i], rng.integers(2, 9), dtype=int) for i in (0, 1))
            self.rgb[ys, xs[0] : xs[-1]] = self.rgb[ys[0] : ys[-1], xs] = ink
        if rng.random() < 0.4:
            self._panel()

    def sign(self) -> None:
        rng = self.rng
        rim, field, ink = SIGN_COLOURS[rng.choice(6, 3, False, [0.2, 0.15, 0.1, 0.05, 0.3, 0.2])]
        rim = rim if rng.random() < 0.7 else ink
        corners = int(rng.choice([3, 4, 4, 8, 48, 48]))
        angles = (np.arange(corners) + rng.choice([0, 0.5])) * 2 * np.pi / corners
        outline = np.column_stack([np.sin(angles), np.cos(angles)])
        scale = np.subtract(self.wh, 1) / np.ptp(outline, axis=0)
        centre_xy, inner = -outline.min(axis=0) * scale, rng.uniform(0.68, 0.94)
        self.rgb[:], self.alpha[:] = rim, 0
        cv2.fillPoly(self.alpha, [(centre_xy + outline * scale).astype(np.int32)], 255, cv2.LINE_AA)
        inside = (centre_xy + inner * outline * scale).astype(np.int32)
        cv2.fillPoly(self.rgb, [inside], field.tolist(), cv2.LINE_AA)
        is_text = rng.random() < 0.45
        mask = self._letters(1, 4, 96) if is_text else drawing(rng, self.materials, 0.3)
        room = scale * inner * rng.uniform(0.9, 1.4) * np.cos(np.pi / corners)
        mask = resize(mask, scaled_wh(size_wh(mask), min(room / size_wh(mask))))
        self._stamp(mask, ink, centre_xy - np.divide(size_wh(mask), 2))
        if rng.random() < 0.3:  # On a plate of its own, or photographed with its surroundings.
            self._stamp(255 - self.alpha, self._photo(self.wh) if is_text else self._colour())
            self.alpha[:] = 255

    def logo(self) -> None:
        self.rgb[:], self.alpha[:] = self._colour(), 0
        self._figures(range(1, 3), (0.6, 1.1))
        for _ in range(self.rng.integers(0, 3)):
            self._title(0.5, self._colour())

    def line_art(self) -> None:
        paper = self.rgb.copy()
        self._figures(range(2, 6))
        for _ in range(self.rng.integers(0, 4)):
            self._panel()
        edges = cv2.Canny(cv2.GaussianBlur(self.rgb, (0, 0), 1.5), 60, 160)
        self.rgb = paper
        self._stamp(cv2.dilate(edges, np.ones((self.rng.integers(1, 4),) * 2)), self._colour() // 3)

    def code(self) -> None:
        columns = self.rng.integers(5, 34)
        rows = columns if self.rng.random() < 0.8 else 1
        bits = 255 * self.rng.integers(2, size=(rows, columns), dtype=np.uint8)
        wh = scaled_wh(self.wh, self.rng.uniform(0.6, 1))
        self._stamp(cv2.resize(bits, wh, interpolation=cv2.INTER_NEAREST), np.zeros(3))

    def _photo(self, wh: tuple[int, int]) -> Array:
        return clutter(self.rng, self.materials.photos, wh, 0.3)

    def _colour(self) -> Array:
        if self.rng.random() < 0.4:
            return np.full(3, self.rng.integers(40) + 215 * self.rng.integers(2))
        return self.rng.integers(0, 256, 3)

    def _wash(self) -> Array:
        field = blobs(self.rng, self.wh, self.size * self.rng.uniform(0.3, 1.2))
        share = (0.5 + self.rng.uniform(-0.5, 0.5) * field).clip(0, 1)[..., None]
        share *= self.rng.random() < 0.5
        return (share * self._colour() + (1 - share) * self._colour()).astype(np.uint8)

    def _mute(self) -> None:
        """Dark, or in two tones, as many paintings and covers are."""
        tones = (np.arange(256)[:, None] / 255) ** self.rng.uniform(0.8, 2.5)
        table = (tones * self.rng.integers(120, 256, 3)).astype(np.uint8)
        kept = self.rng.uniform(0, 0.5)
        self.rgb = cv2.addWeighted(self.rgb, kept, table[grey(self.rgb)], 1 - kept, 0)

    def _frame(self) -> None:
        for share in np.sort(self.rng.uniform(0.01, 0.25, self.rng.integers(1, 4)))[::-1]:
            width = int(share * min(self.wh)) + 1
            cv2.rectangle(self.rgb, (0, 0), self.wh, self._colour().tolist(), width)

    def _panel(self) -> None:
        rng = self.rng
        shares = rng.uniform(0.15, 1.15, 2).clip(max=1) * (1, rng.uniform(0.2, 1))
        width, height = (shares * self.wh).astype(int) + 4
        mask: Array = np.full((height, width), 255, np.uint8)
        if rng.random() < 0.25:
            oval = (width / 2, height / 2), (float(width), float(height)), 0
            mask = cv2.ellipse(0 * mask, oval, 255, -1, cv2.LINE_AA)
        self._stamp(mask, self._photo((width, height)) if rng.random() < 0.5 else self._colour())

    def _figures(self, counts: range, sizes: tuple[float, float] = (0.2, 1.0)) -> None:
        rng = self.rng
        for _ in range(rng.integers(counts.start, counts.stop)):
            if self.materials.cutouts and rng.random() < 0.8:
                figure = self.materials.cutout(rng)[:, :: rng.choice([-1, 1])]
            else:
                mask = drawing(rng, self.materials, 0.15)
                figure = np.dstack([np.full((*mask.shape, 3), self._colour(), np.uint8), mask])
            scale = self.size * rng.uniform(*sizes) / max(figure.shape[:2])
            figure = resize(figure, scaled_wh(size_wh(figure), scale))
            self._stamp(figure[..., 3], figure[..., :3])

    def _letters(self, least: int, most: int, size_px: float) -> Array:
        return self.materials.lettering(self.rng, word(self.rng, least, most), size_px)

    def _title(self, most_share: float, ink: Array) -> None:
        mask = self._letters(3, 11, self.size * 0.05 * (most_share / 0.05) ** self.rng.random())
        width = min(self.wh[0], 2 + mask.shape[1] * self.rng.uniform(0.6, 1.1))
        self._stamp(resize(mask, (int(width), len(mask))), ink)

    def _small_print(self, ink: Array) -> None:
        rng = self.rng
        size_px, xy = (
            max(6, self.size * rng.uniform(0.02, 0.05)),
            rng.random(2) * self.wh * (0.6, 0.9),
        )
        text = " ".join(word(rng) for _ in range(9))
        line = self.materials.lettering(rng, text, size_px)
        # Lines cut from one are as good as new ones, and much faster.
        for row in range(rng.integers(1, 9)):
            turned = np.roll(line, rng.integers(line.shape[1]), axis=1)
            width = int(rng.uniform(0.3, 0.8) * self.wh[0]) + 1
            self._stamp(turned[:, :width], ink, xy + np.array([0, 1.4 * size_px * row]))

    def _stamp(self, mask: Array, ink: Array, xy: Array | None = None) -> None:
        """`ink` is a colour or a picture. With no place given, it lies anywhere that it fits."""
        if xy is None:
            xy = self.rng.random(2) * np.subtract(self.wh, size_wh(mask))
        x, y = xy.clip(0).astype(int)
        place = np.s_[y : y + mask.shape[0], x : x + mask.shape[1]]
        height, width = self.alpha[place].shape
        mask, ink = mask[:height, :width], ink if ink.ndim == 1 else ink[:height, :width]
        under = self.rgb[place].astype(np.float32)
        self.rgb[place] = under + mask[..., None] / np.float32(255) * (
            ink.astype(np.float32) - under
        )
        self.alpha[place] = np.maximum(self.alpha[place], mask)
