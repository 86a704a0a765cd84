"""Run the code of the start page and the tutorials, and save the figures that it draws.

A page's figures go, in order, to the pictures that the page shows. Name pages as arguments to draw
only theirs.
"""

import doctest
import io
import re
import sys
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

HERE = Path(__file__).parent
PAGES = [HERE.parent / "start.md", *sorted(HERE.glob("*.md"))]


def draw(page):
    text = page.read_text(encoding="utf-8")
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    if doctest.DocTestRunner().run(examples).failed:
        sys.exit(f"The output in {page} is out of date.")
    pictures = re.findall(r"!\[[^]]*\]\(([^)]+)\)", text)
    for picture, number in zip(pictures, pyplot.get_fignums(), strict=True):
        full_colour = io.BytesIO()
        pyplot.figure(number).savefig(full_colour, dpi=110, bbox_inches="tight")
        # A palette makes the file about a third of the size.
        image = Image.open(full_colour).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        image.save(page.parent / picture, optimize=True)
    pyplot.close("all")


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    for page in map(Path, sys.argv[1:] or PAGES):
        draw(page)
