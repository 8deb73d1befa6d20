"""Drawing straight onto matplotlib's pixel renderer, for the picture that every recording gets.

A figure spends a tenth of a second on its axes, ticks and layout, which is longer than a short recording takes.
"""

from pathlib import Path

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D
from PIL import Image, ImageColor

from ssm_hf.reports.figures import DOTS_PER_INCH, EDGE_POINTS, HATCH, OTHER, PALETTE, WIDTH_INCHES, corners
from ssm_hf.reports.lettering import outline_of, text_inches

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
        start = x - align * text_inches(text, points, bold), y + _CAPITAL_HEIGHT * points / 72 / 2
        place = Affine2D().scale(DOTS_PER_INCH).translate(*self._to_pixels.transform(start).round())
        self._renderer.draw_path(self._pen(), outline_of(text, points, bold), place, to_rgba(color))

    @property
    def image(self) -> Image.Image:
        return Image.frombytes("RGB", self._size, self._renderer.buffer_rgba(), "raw", "RGBX")

    def save(self, path: Path) -> None:
        # With a palette it is written twice as fast, and is under half the size.
        _with_palette(self.image).save(path, "png", compress_level=1, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))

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


def _with_palette(image: Image.Image) -> Image.Image:
    """In the classes' colours and the picture's commonest, so that only the blends along an edge can change."""
    sample = image.resize((image.width // 3, image.height // 3), Image.Resampling.NEAREST)
    commonest = [color for _, color in sorted(sample.getcolors(sample.width * sample.height) or [], reverse=True)]
    colors = np.array([*map(ImageColor.getrgb, PALETTE), *commonest[:1024]], np.uint8)
    # Pillow matches a pixel without its last two bits, so of colours that differ only there, the first stands for all.
    coarse = colors & 0b11111100
    chosen = np.sort(np.unique(coarse @ [1 << 16, 1 << 8, 1], return_index=True)[1])[:256]
    palette = Image.new("P", (1, 1))
    palette.putpalette(coarse[chosen].tobytes())
    matched = image.quantize(palette=palette, dither=Image.Dither.NONE)
    matched.putpalette(colors[chosen].tobytes())
    return matched
