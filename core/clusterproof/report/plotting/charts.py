"""The typed values that describe a figure. drawing.py and browser/charts/ draw them.

A `Plot` is a list of layers on two axes. Coordinates are in data units, and sizes in CSS pixels.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from matplotlib.colors import Colormap
from numpy.typing import ArrayLike

# The Okabe–Ito palette, which stays distinguishable with common color vision deficiencies.
BLUE, VERMILION, GRAY = "#0072B2", "#D55E00", "#999999"
EXTRA_COLORS = ["#009E73", "#CC79A7", "#E6A100", "#56B4E9", "#C9BC1F", "#000000"]

type Placement = Literal["center", "left", "right", "top", "bottom", "auto"]
type Marker = Literal["circle", "square", "diamond", "triangle", "cross"]
type Colors = str | Sequence[str]
"""One hex color for a whole layer, or one for each of its items."""


@dataclass(frozen=True)
class Axis:
    """One axis of a plot."""

    title: str = ""
    """The quantity and its unit."""
    _: KW_ONLY
    categories: Sequence[str] = ()
    """The labels of the coordinates 0, 1, 2, ... On a y axis, they run from top to bottom."""
    limits: tuple[float, float] | None = None
    """The first and last coordinate; a descending pair reverses the axis. The default fits all."""
    has_ticks: bool = True
    is_opposite: bool = False
    """Whether the labels are at the top or right, instead of the bottom or left."""


@dataclass(frozen=True)
class ColorScale:
    """A continuous mapping from the range `minimum` to `maximum` onto a colormap."""

    name: str
    colormap: Colormap | str
    minimum: float
    maximum: float


class LegendEntry(NamedTuple):
    """A legend entry that is not the `label` of a layer."""

    label: str
    color: str
    size: float = 10
    """The diameter of its dot, for a legend of point sizes."""


@dataclass(frozen=True)
class Points:
    """A scatter of markers. A point with a NaN coordinate is omitted."""

    x: ArrayLike
    y: ArrayLike
    color: Colors = BLUE
    _: KW_ONLY
    label: str = ""
    """The legend entry. Layers and panels with the same label share one."""
    names: Sequence[str] = ()
    """Each point's tooltip."""
    size: ArrayLike = 8
    """The diameter of all points, or of each."""
    marker: Marker = "circle"
    opacity: float = 1
    values: ArrayLike | None = None
    """Each point's value on the plot's `color_scale`, which replaces `color`."""
    link_key: str = ""
    """The `Table.key` that a click sets, to the point's entry in `link_values` or `names`."""
    link_values: Sequence[str] = ()


@dataclass(frozen=True)
class Lines:
    """A polyline. A NaN coordinate breaks it, so that one layer can hold many segments."""

    x: ArrayLike
    y: ArrayLike
    color: str = BLUE
    _: KW_ONLY
    label: str = ""
    width: float = 1.5
    is_dashed: bool = False


@dataclass(frozen=True)
class Bars:
    """Rectangles that are centered on `positions`, and reach from `starts` to `ends`."""

    positions: ArrayLike
    ends: ArrayLike
    color: Colors = BLUE
    _: KW_ONLY
    label: str = ""
    names: Sequence[str] = ()
    starts: ArrayLike = 0
    thickness: ArrayLike = 0.75
    """The extent across the bar in data units, such as the bin width of a histogram."""
    is_horizontal: bool = False


@dataclass(frozen=True)
class Polygons:
    """Filled shapes, such as ribbons and bands."""

    vertices: Sequence[ArrayLike]
    """For each polygon, an array of shape (vertices, 2)."""
    color: Colors = GRAY
    _: KW_ONLY
    label: str = ""
    names: Sequence[str] = ()
    opacity: float = 1


@dataclass(frozen=True)
class Texts:
    """Labels at coordinates."""

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    _: KW_ONLY
    placement: Placement = "center"
    """The side of its coordinate that a label is on. `auto` takes any side that is free, earlier
    labels first, and omits a label that has none."""


@dataclass(frozen=True)
class Rule:
    """A dashed line across the plot: vertical at `x`, or horizontal at `y`."""

    _: KW_ONLY
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Tiles:
    """A matrix on the plot's `color_scale`, whose cell [i, j] is at x = j, y = i. NaN is blank."""

    values: ArrayLike
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()


type Layer = Points | Lines | Bars | Polygons | Texts | Rule | Tiles


@dataclass(frozen=True)
class Plot:
    """Layers on a pair of axes. Later layers are drawn on top."""

    x: Axis
    y: Axis
    layers: Sequence[Layer]
    _: KW_ONLY
    title: str = ""
    """The title of a panel. A whole figure's title is in its `FigureSpec`."""
    height: float | None = None
    """The height of the data area. The default is 300, or 20 for each category of `y`."""
    width: float = 420
    """The width of the data area in a file. On a page, the plot fills the available width."""
    legend: Sequence[LegendEntry] = ()
    color_scale: ColorScale | None = None
    has_color_bar: bool = True


@dataclass(frozen=True)
class Panels:
    """A grid of plots with one legend. On a narrow page, it has fewer columns."""

    plots: Sequence[Plot]
    column_count: int = 3


@dataclass(frozen=True)
class Variants:
    """Alternative charts, which the reader selects from a list. A file shows the first."""

    label: str
    """The label of the list, such as "Colour by"."""
    charts: dict[str, Plot | Panels]


@dataclass(frozen=True)
class Placeholder:
    """A sentence that replaces a chart without data."""

    text: str


type Chart = Plot | Panels | Variants | Placeholder
