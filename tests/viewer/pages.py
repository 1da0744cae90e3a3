"""The viewer's page in Chromium, as a person uses it."""

import csv
import io
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from ..support.scripts import TIMEOUT, wait_until
from ..support.video import SHADE

# Where a point of the chart's data lies in the window.
_PLACE = """([x, y]) => {
  const { xaxis, yaxis } = chart._fullLayout, box = chart.getBoundingClientRect();
  return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
}"""


class Viewer:
    def __init__(self, browser, address, width=1400, height=900, **options):
        self.errors = []
        self._home = address.partition("#")[0].rpartition("/")[0]
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.on("pageerror", self.errors.append)
        self.page.on("console", self._on_console)
        self.page.on("request", self._on_request)
        self.page.goto(address)
        self.page.locator("#chart .main-svg, #empty:visible").first.wait_for()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def column(self, title):
        titles = self["th"].all_text_contents()
        return self[f"td:nth-child({titles.index(title) + 1})"].all_text_contents()

    def lines(self):
        """The mean curves, by their names."""
        traces = self.page.evaluate("chart.data.filter((trace) => trace.line)")
        return {each["name"]: list(zip(each["x"], each["y"], strict=True)) for each in traces}

    def wait_for_lines(self, lines):
        wait_until(lambda: self.lines() == lines)

    def zoom(self, start, end):
        for name, text in (("#from", start), ("#to", end)):
            self[name].fill(text)
            self[name].press("Enter")

    def place(self, x, y):
        return self.page.evaluate(_PLACE, [x, y])

    def point_at(self, x, y):
        """Returns what the chart then says."""
        self.page.mouse.move(0, 0)
        expect(self["#chart .hovertext"]).to_have_count(0)
        self.page.mouse.move(*self.place(x, y))
        return self["#chart .hovertext"].text_content()

    def click_curve(self, x, y):
        self.point_at(x, y)
        self.page.mouse.down()
        self.page.mouse.up()

    def wait_for_videos(self, count):
        expect(self["video:visible"]).to_have_count(count)

    def wait_at(self, step):
        """Until the player holds that step."""
        expect(self["#play"]).to_have_text("Play")
        expect(self["#cursor"]).to_contain_text(f"Step {step} of")

    def hold(self, step):
        self["#slider"].fill(str(step))
        self.wait_at(step)

    def assert_frames(self, numbers):
        """By the pixels on the screen, which a busy browser paints a little after a seek."""
        deadline = time.monotonic() + TIMEOUT / 4
        while (shown := self._frames()) != numbers and time.monotonic() < deadline:
            time.sleep(0.05)
        assert shown == numbers, (shown, self[".screen"].all_inner_texts())

    def _frames(self):
        return [shade(video.screenshot()) for video in self["video:visible"].all()]

    def readouts(self, name):
        return self[f".track:has(.name[title='{name}']) .readouts span"].all_text_contents()

    def download(self, button):
        with self.page.expect_download() as started:
            self.button(button).click()
        return Path(started.value.path()).read_bytes()

    def csv(self, button):
        return list(csv.DictReader(io.StringIO(self.download(button).decode("utf-8-sig"))))

    def _on_console(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith((self._home, "blob:", "data:")):
            self.errors.append(f"asked for {request.url}")


def shade(png):
    image = Image.open(io.BytesIO(png)).convert("L")
    return round(image.getpixel((image.width // 2, image.height // 2)) / SHADE)
