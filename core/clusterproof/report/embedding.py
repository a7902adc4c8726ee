"""Convert blocks and charts to the data that report.html embeds. browser/data.js decodes it."""

import base64
import gzip
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from clusterproof.report.columns import Column, Link
from clusterproof.report.content import Block, FigureSpec, Table
from clusterproof.report.plotting.charts import (
    Chart,
    ColorScale,
    Layer,
    Placeholder,
    Plot,
    Variants,
)
from clusterproof.report.plotting.layout import resolve_layout

# Numbers are rounded to this many significant digits, to reduce the file size.
CELL_DIGITS, COORDINATE_DIGITS = 4, 5
MIN_P_VALUE, COLOR_COUNT = 1e-300, 64
NUMERIC_FIELDS = ("x", "y", "size", "values")


def serialize_data(data: dict[str, Any]) -> bytes:
    """Encode `data` as base64(gzip(one line of JSON + the raw bytes of its NumPy arrays)).

    The result is compact, and no string from the input can close the enclosing <script> element.
    """
    arrays = {name: value for name, value in data.items() if isinstance(value, np.ndarray)}
    header = {
        "values": {name: value for name, value in data.items() if name not in arrays},
        "arrays": [(name, array.dtype.name, array.nbytes) for name, array in arrays.items()],
    }
    parts = [to_json(header, inf_nan_mode="null"), b"\n", *(a.tobytes() for a in arrays.values())]
    return base64.b64encode(gzip.compress(b"".join(parts), compresslevel=3, mtime=0))


def encode_blocks(blocks: Sequence[Block]) -> list[dict[str, Any]]:
    """Build the tables and charts of the `blocks` that are shown, as plain values."""
    encoded = []
    for block in blocks:
        if isinstance(block, FigureSpec):
            chart = block.build() if block.is_shown else None
            if chart and not (block.is_optional and isinstance(chart, Placeholder)):
                figure = {"type": "figure", "chart": _encode_chart(chart)}
                encoded.append(_encode_fields(block) | figure)
        elif isinstance(block, Table):
            encoded.append(_encode_table(block))
        else:
            encoded.append(_encode_fields(block) | {"type": "view"})
    return encoded


def encode_column(column: Column) -> dict[str, Any]:
    """Convert a column to plain values, with null for a blank cell."""
    encoded, cells = _encode_fields(column), column.cells
    if column.style not in ("text", "terms", "count"):
        numbers = np.asarray(cells, float)
        numbers = numbers.clip(min=MIN_P_VALUE) if column.style == "p" else numbers
        return encoded | {"cells": round_numbers(numbers, CELL_DIGITS)}
    if isinstance(cells, pa.Array | pa.ChunkedArray | np.ndarray):
        return encoded | {"cells": pa.array(cells).to_pylist()}
    if any(isinstance(cell, Link) for cell in cells):
        encoded["links"] = [cell.parameters if isinstance(cell, Link) else None for cell in cells]
    return encoded | {"cells": [cell.text if isinstance(cell, Link) else cell for cell in cells]}


def encode_color_scale(scale: ColorScale) -> dict[str, Any]:
    """Replace a scale's colormap by the colors of `COLOR_COUNT` equal intervals."""
    colors = colormaps.get_cmap(scale.colormap)((np.arange(COLOR_COUNT) + 0.5) / COLOR_COUNT)
    limits = {"minimum": float(scale.minimum), "maximum": float(scale.maximum)}
    return {"name": scale.name, "colors": list(map(to_hex, colors)), **limits}


def round_numbers(numbers: ArrayLike, digit_count: int) -> Any:
    """Round to `digit_count` significant digits or to integers, as a float or nested lists."""
    values = np.asarray(numbers, float)
    with np.errstate(all="ignore"):
        exponents = np.nan_to_num(np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
        scale = 10.0 ** (digit_count - 1 - exponents).clip(0, 308)
        return (np.rint(values * scale) / scale).tolist()


def _encode_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a dataclass by their JavaScript names, except its functions."""
    items = ((field.name, getattr(value, field.name)) for field in fields(value))
    return {
        to_camel(name): item.tolist() if isinstance(item, np.generic) else item
        for name, item in items
        if not callable(item)
    }


def _encode_table(table: Table) -> dict[str, Any]:
    encoded = _encode_fields(table) | {"type": "table"}
    if table.build_details:
        encoded["details"] = [
            _encode_fields(detail) | {"blocks": encode_blocks(detail.blocks)}
            for detail in table.build_details()
        ]
    return encoded | {"columns": list(map(encode_column, table.build_columns()))}


def _encode_chart(chart: Chart) -> dict[str, Any]:
    if isinstance(chart, Placeholder):
        return {"placeholder": chart.text}
    if isinstance(chart, Variants):
        variants = [(name, _encode_chart(variant)) for name, variant in chart.charts.items()]
        return {"label": chart.label, "variants": variants}
    layout = resolve_layout(chart)
    return {
        "plots": list(map(_encode_plot, layout.plots)),
        "columnCount": layout.column_count,
        "legend": [s._replace(size=float(s.size))._asdict() for s in layout.legend],
        "colorBar": layout.color_bar and encode_color_scale(layout.color_bar),
    }


def _encode_plot(plot: Plot) -> dict[str, Any]:
    axes = {
        name: _encode_fields(axis) | {"limits": axis.limits and list(map(float, axis.limits))}
        for name, axis in [("x", plot.x), ("y", plot.y)]
    }
    scale = plot.color_scale and encode_color_scale(plot.color_scale)
    layers = list(map(_encode_layer, plot.layers))
    return _encode_fields(plot) | axes | {"layers": layers, "colorScale": scale, "legend": None}


def _encode_layer(layer: Layer) -> dict[str, Any]:
    encoded = _encode_fields(layer) | {"type": type(layer).__name__.lower()}
    for name, value in encoded.items():
        if name in NUMERIC_FIELDS and value is not None:
            encoded[name] = round_numbers(value, COORDINATE_DIGITS - (name == "values"))
        elif name == "vertices":
            encoded[name] = [round_numbers(polygon, COORDINATE_DIGITS) for polygon in value]
    return encoded
