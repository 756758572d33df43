"""A phone with the guide's page open, whose camera shows what the test says."""

import numpy as np
from playwright.sync_api import expect

from pipeline_core.media.pages import embedded

PATIENCE_MS = 90_000
# Not "load", which a video holds back until the camera has been pointed at something.
READY = "domcontentloaded"
CAMERA = """
const canvas = document.createElement("canvas");
let picture, still;
window.film = () => picture && canvas.getContext("2d").drawImage(picture, 0, 0);
// Frames that the page is too busy to take would only load the machine.
let waiting = 0;
window.filming = setInterval(() => waiting || film(), 60);
const send = fetch;
window.fetch = (...request) => (waiting++, send(...request).finally(() => waiting--));
window.point = async (source, stillSource) => {
  const next = Object.assign(new Image(), { src: source });
  await next.decode();
  const { width, height } = next;
  if (canvas.width !== width) Object.assign(canvas, { width, height });
  [picture, still] = [next, stillSource];
  film();
};
navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
window.ImageCapture = class {
  async getPhotoCapabilities() {
    return { imageWidth: { max: still ? 9999 : 0 }, imageHeight: { max: 9999 } };
  }
  async takePhoto() {
    const bytes = Uint8Array.from(atob(still.split(",")[1]), (letter) => letter.charCodeAt(0));
    return new Blob([bytes], { type: "image/jpeg" });
  }
};
"""


class Phone:
    def __init__(self, browser, link, picture, wh=(360, 640)):
        viewport = {"width": wh[0], "height": wh[1]}
        self.page = browser.new_page(viewport=viewport, ignore_https_errors=True)
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.add_init_script(f"{{{CAMERA}}}")
        self.page.goto(link, wait_until=READY)
        self.point_at(picture)

    def reload(self, picture):
        self.page.reload(wait_until=READY)
        self.point_at(picture)

    def point_at(self, picture, still=None):
        """`still` is what the camera's shutter gives, if it has one."""
        sources = [None if one is None else embedded(one, "JPEG") for one in (picture, still)]
        self.page.evaluate("sources => point(...sources)", sources)

    def answer_to(self, picture):
        """What the page is told of this one frame."""
        self.page.evaluate("clearInterval(filming)")
        with self.page.expect_response("**/frame?*") as answered:
            self.point_at(picture)
        return answered.value.json()["instruction"]

    def says(self, text, where="#instruction"):
        expect(self.page.locator(where)).to_contain_text(text, timeout=PATIENCE_MS)

    def box(self, where):
        """Left, top, right and bottom."""
        box = self.page.locator(where).bounding_box()
        return np.array([box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]])

    def drag_corners(self, corners_xy):
        """To these pixels of the camera's picture."""
        on_screen = """([x, y]) => {
          const point = new DOMPoint(x, y).matrixTransform(drawing.getScreenCTM());
          return [point.x, point.y];
        }"""
        for index, xy in enumerate(np.asarray(corners_xy).tolist()):
            self.page.mouse.move(*self.box(f"circle >> nth={index}").reshape(2, 2).mean(axis=0))
            self.page.mouse.down()
            self.page.mouse.move(*self.page.evaluate(on_screen, xy))
            self.page.mouse.up()
