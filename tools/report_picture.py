"""Takes the README's picture of the HTML report. It needs `chromium` on PATH.

    python tools/report_picture.py

The kernel is given one buffer in L0 on purpose, so that the page has advice to show.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import ascendsim
from ascendsim_kernels import quant_matmul

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH_PIXELS = 1100
MARGIN_PIXELS = 4


def slow_product() -> ascendsim.Profile:
    with ascendsim.Simulator(values=False):
        result = quant_matmul(
            ascendsim.placeholder((2048, 1024), "int8"),
            ascendsim.placeholder((1024, 4096), "int8"),
            scale=ascendsim.placeholder(4096, "float32"),
            pertoken_scale=ascendsim.placeholder(2048, "float32"),
            tiling={"l0_buffers": 1},
        )
    return result.profile


def photograph(chromium: str, page_file: Path) -> None:
    """The page from its top to the end of its timeline."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH_PIXELS, "height": 1000}, offline=True)
        page.goto(page_file.as_uri())
        page.wait_for_selector("body[data-ready]", state="attached")
        below_timeline = page.get_by_text("Every block's").bounding_box()
        height = below_timeline["y"] - MARGIN_PIXELS
        clip = {"x": 0, "y": 0, "width": WIDTH_PIXELS, "height": height}
        page.screenshot(path=PICTURE, clip=clip, full_page=True)


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        sys.exit("chromium is not on PATH")
    with TemporaryDirectory() as name:
        page_file = Path(name) / "report.html"
        slow_product().save_html(page_file)
        photograph(chromium, page_file)


if __name__ == "__main__":
    main()
