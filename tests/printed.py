"""Signs, codes and pages that the tests draw, and what an aligner says of photos of them."""

import cv2
import numpy as np
from PIL import Image
from support import REPOSITORY, TILTED, filmed

from pipeline_core.media.images import read_rgb, resize
from planemark import Aligner

INK = (20, 20, 20)


def write(picture, text, xy, scale=1.0, thickness=2, ink=INK):
    cv2.putText(picture, text, xy, cv2.FONT_HERSHEY_SIMPLEX, scale, ink, thickness, cv2.LINE_AA)
    return picture


def words(rng, count):
    letters = list("abcdefghijklmnopqrstuvwxyz")
    return " ".join("".join(rng.choice(letters, rng.integers(3, 8))) for _ in range(count))


def sign(number):
    picture = np.full((500, 400, 3), 245, np.uint8)
    cv2.rectangle(picture, (12, 12), (387, 487), INK, 8)
    write(write(picture, "SPEED", (55, 110), 3, 9), "LIMIT", (80, 220), 3, 9)
    return write(picture, number, (70, 430), 6.5, 20)


def packet(dose):
    picture = cv2.resize(read_rgb(REPOSITORY / "targets/cat.jpg"), (480, 420))
    picture[300:400, 30:450] = 240
    return write(picture, f"Dose {dose} mg", (45, 365), 1.5, 3)


def code(seed):
    """Its frame and three finders are those of every other."""
    bits = np.random.default_rng(seed).integers(2, size=(25, 25), dtype=np.uint8)
    finder = np.pad(np.pad(np.zeros((3, 3)), 1, constant_values=1), 1)
    bits[:7, :7] = bits[-7:, :7] = bits[:7, -7:] = finder
    return np.dstack([np.pad(bits, 2, constant_values=1).repeat(14, 0).repeat(14, 1) * 250] * 3)


def card(name):
    picture = np.full((560, 420, 3), (235, 225, 190), np.uint8)
    cv2.rectangle(picture, (0, 0), (419, 559), (30, 50, 110), 30)
    picture[90:330, 40:380] = resize(read_rgb(REPOSITORY / f"targets/{name}.jpg"), (340, 240))
    rng = np.random.default_rng(0)
    for y in (65, 375, 420, 465, 510):
        write(picture, words(rng, 3), (40, y))
    return picture


def form(seed=0, scale=1):
    """Ruled rows of print under a title, 600x800 times `scale`."""
    picture, rng = (
        np.full((800 * scale, 600 * scale, 3), 245, np.uint8),
        np.random.default_rng(seed),
    )
    write(picture, "Inspection record", (60 * scale, 60 * scale), 1.4 * scale, 3 * scale)
    for y in range(100 * scale, 750 * scale, 36 * scale):
        cv2.rectangle(picture, (40 * scale, y), (560 * scale, y + 36 * scale), INK, scale)
        write(picture, words(rng, 5), (50 * scale, y + 24 * scale), 0.65 * scale, scale)
    return picture


def aligner_of(folder, picture, **options):
    Image.fromarray(picture).save(folder / "reference.png")
    return Aligner.from_reference(folder / "reference.png", **options)


def answer(aligner, picture, corners_xy=TILTED):
    """The best one, for a photo of `picture`."""
    return aligner.align(filmed(picture, corners_xy, np.random.default_rng(0)))[0]
