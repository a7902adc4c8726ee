"""Assign each class one label and one color for a whole report."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb

from clusterproof.inputs.names import natural_sort_key
from clusterproof.report.plotting.charts import BLUE, EXTRA_COLORS, GRAY, VERMILION
from clusterproof.report.plotting.labels import format_distinct_labels

# The colors of the reference class and the test class, by value of the option `palette`.
END_COLORS = {"colorblind": (BLUE, VERMILION), "classic": ("#00A000", "#DD0000")}
CATEGORICAL_COLORS = [BLUE, VERMILION, *EXTRA_COLORS]
MAX_LEGEND_NUMBERS, BIN_COUNT = 20, 5


class ClassStyle(NamedTuple):
    label: str
    color: str


UNLABELED_STYLE = ClassStyle("no class", GRAY)


@dataclass(frozen=True)
class Palette:
    """The labels and colors of an experiment's classes."""

    end_colors: tuple[str, str]
    """The colors of the reference and the test class, which also stand for down and up."""
    class_styles: dict[str, ClassStyle]
    """The style of each class, in natural sort order."""
    sample_classes: list[str]
    prefix: str
    """The class column's name if all classes are numbers, so that "15" reads "day 15"."""

    @classmethod
    def from_classes(
        cls, name: str, classes: list[str], pair: tuple[str, str] | None = None, by: str = ""
    ) -> Self:
        """Create the palette of an experiment.

        Args:
            name: A key of `END_COLORS`.
            classes: The class of each sample, or "" for a sample without one.
            pair: The reference class and the test class, if there is only one contrast.
            by: The name of the sample sheet's class column.
        """
        class_names = sorted(set(classes) - {""}, key=natural_sort_key)
        colors = dict(zip(pair, END_COLORS[name], strict=True)) if pair else {}
        unassigned = [class_name for class_name in class_names if class_name not in colors]
        pool = EXTRA_COLORS if pair else CATEGORICAL_COLORS
        if len(unassigned) > len(pool):
            # Sampling a colormap in class order keeps the order of a time course visible.
            stops = colormaps["turbo"](np.linspace(0.03, 0.97, 32))
            colormap = LinearSegmentedColormap.from_list("", stops, len(class_names))
            colors = {class_name: to_hex(colormap(i)) for i, class_name in enumerate(class_names)}
        else:
            colors.update(zip(unassigned, pool, strict=False))
        are_numeric = all(re.fullmatch(r"-?[\d.]+", class_name) for class_name in class_names)
        prefix = f"{by} " if by and are_numeric else ""
        labels = format_distinct_labels([prefix + class_name for class_name in class_names], 30)
        styles = {key: ClassStyle(labels[i], colors[key]) for i, key in enumerate(class_names)}
        if "" in classes:
            styles[""] = UNLABELED_STYLE
        return cls(END_COLORS[name], styles, classes, prefix)

    def select_contrast(self, reference: str, test: str) -> Self:
        """Return a palette whose `end_colors` are the colors of `reference` and `test`.

        The end colors are unchanged in the classic palette, and if the class colors come from
        the continuous colormap, in which adjacent classes look alike.
        """
        colors = self.class_styles[reference].color, self.class_styles[test].color
        is_colorblind = self.end_colors == END_COLORS["colorblind"]
        are_distinct = is_colorblind and {*colors} <= {*CATEGORICAL_COLORS}
        return replace(self, end_colors=colors) if are_distinct else self

    @property
    def sample_styles(self) -> list[ClassStyle]:
        """The style of each sample's class."""
        return [self.class_styles[name] for name in self.sample_classes]

    @property
    def level_colors(self) -> list[str]:
        """Five diverging colors, from the reference class through gray to the test class."""
        tints = [to_hex(0.4 * np.array(to_rgb(color)) + 0.6) for color in self.end_colors]
        return [self.end_colors[0], tints[0], "#DDDDDD", tints[1], self.end_colors[1]]

    @property
    def colormap(self) -> Colormap:
        """A diverging colormap from the reference class to the test class."""
        reference, test = self.end_colors
        return LinearSegmentedColormap.from_list("alpha", [reference, "#F4F4F4", test])


def sort_legend_entries(styles: Iterable[ClassStyle]) -> list[ClassStyle]:
    """Return the unique styles in natural sort order, with the unlabeled samples' style last."""
    last_label = UNLABELED_STYLE.label
    return sorted(set(styles), key=lambda s: (s.label == last_label, natural_sort_key(s.label)))


def bin_numbers(labels: list[str]) -> list[str]:
    """Replace the numbers of a continuous class by ranges, if a legend cannot list them all."""
    distinct = sorted(set(filter(None, labels)), key=float)
    if len(distinct) <= MAX_LEGEND_NUMBERS:
        return labels
    ranges = {
        label: f"{float(labels_in_bin[0]):.3g} to {float(labels_in_bin[-1]):.3g}"
        for labels_in_bin in batched(distinct, math.ceil(len(distinct) / BIN_COUNT), strict=False)
        for label in labels_in_bin
    }
    return [ranges.get(label, "") for label in labels]
