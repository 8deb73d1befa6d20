"""Drawing straight onto matplotlib's pixel renderer, for the picture that every recording gets.

A figure spends a tenth of a second on its axes, ticks and layout, which is longer than a short recording takes.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image

from ssm_hf.reports.figures import DOTS_PER_INCH, EDGE_POINTS, HATCH, OTHER, WIDTH_INCHES, corners

# From the top of a capital letter down to the line that it stands on, as a share of the font's size.
_CAPITAL_HEIGHT = 0.72


class Canvas:
    """A white picture. Places are in inches from its top left corner, and thicknesses and font sizes in points."""

    def __init__(self, height_inches: float) -> None:
        self._size = round(WIDTH_INCHES * DOTS_PER_INCH), round(height_inches * DOTS_PER_INCH)
        self._renderer = RendererAgg(*self._size, DOTS_PER_INCH)
        self._to_pixels = Affine2D().scale(DOTS_PER_INCH, -DOTS_PER_INCH).translate(0, self._size[1])
        # A blank renderer is transparent white.
        np.asarray(self._renderer.buffer_rgba()).fill(255)

    def boxes(self, boxes: np.ndarray, color: str) -> None:
        """Fill [boxes, (left, right, top, bottom)]. A thin edge keeps one that is narrower than a pixel in sight."""
        self._draw_boxes(boxes, self._pen(color, EDGE_POINTS), color)

    def hatch(self, boxes: np.ndarray) -> None:
        """Cover such boxes with the hatching of time that was not measured."""
        pen = self._pen()
        pen.set_hatch(HATCH)
        pen.set_hatch_color(to_rgba(OTHER))
        self._draw_boxes(boxes, pen, "white")

    def area(self, x: np.ndarray, y: np.ndarray, floor: float, color: str, alpha: float) -> None:
        outline = Outline(np.column_stack([np.r_[x[0], x, x[-1]], np.r_[floor, y, floor]]))
        self._renderer.draw_path(self._pen(), outline, self._to_pixels, to_rgba(color, alpha))

    def line(
        self, x: np.ndarray | list[float], y: np.ndarray | list[float], color: str, points: float, alpha: float = 1
    ) -> None:
        """It is broken wherever `y` is NaN."""
        self._renderer.draw_path(self._pen(color, points, alpha), Outline(np.column_stack([x, y])), self._to_pixels)

    def text(
        self, x: float, y: float, text: str, points: float, color: str, align: float = 0, bold: bool = False
    ) -> None:
        """One line with its middle at `y`. `align` is the share of its width that lies left of `x`."""
        letters, width = _letters(text, points, bold)
        left, baseline = self._to_pixels.transform((x - align * width, y + _CAPITAL_HEIGHT * points / 72 / 2)).round()
        place = Affine2D().scale(DOTS_PER_INCH).translate(left, baseline)
        self._renderer.draw_path(self._pen(), letters, place, to_rgba(color))

    @property
    def image(self) -> Image.Image:
        return Image.frombytes("RGB", self._size, self._renderer.buffer_rgba(), "raw", "RGBX")

    def save(self, path: Path) -> None:
        # Flat colours come out hardly smaller at the usual level, which takes twice as long.
        self.image.save(path, "png", compress_level=1, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))

    def _pen(self, color: str = "white", points: float = 0, alpha: float = 1) -> GraphicsContextBase:
        pen = self._renderer.new_gc()
        pen.set_foreground(to_rgba(color, alpha), isRGBA=True)
        pen.set_linewidth(points)
        pen.set_snap(None if points else False)
        return pen

    def _draw_boxes(self, boxes: np.ndarray, pen: GraphicsContextBase, color: str) -> None:
        if len(boxes):
            pen.set_snap(True)
            outline = Outline.make_compound_path_from_polys(corners(boxes))
            self._renderer.draw_path(pen, outline, self._to_pixels, to_rgba(color))


def text_inches(text: str, points: float) -> float:
    return _letters(text, points, False)[1]


@lru_cache(maxsize=512)
def _letters(text: str, points: float, bold: bool) -> tuple[Outline, float]:
    """Their outline in inches, and its width."""
    vertices, codes = text_to_path.get_text_path(FontProperties(weight="bold" if bold else "normal"), text)
    vertices = np.reshape(vertices, (-1, 2)) * points / 72 / text_to_path.FONT_SCALE
    return Outline(vertices, codes), float(vertices[:, 0].max(initial=0))
