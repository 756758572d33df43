"""How large a picture may be."""

from PIL import Image

MAX_MEGAPIXELS = 200
MOST_FILE_BYTES = 2**31


def lift_pillows_limit() -> None:
    """For our own processes, not for a program that imports us. Ours is higher, and still holds."""
    Image.MAX_IMAGE_PIXELS = None
