"""The figures of a comparison of two unnamed datasets."""

from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import pyarrow.compute as pc

from clusterproof.comparison.summary import ComparisonSummary
from clusterproof.jobs.output import JobOutput
from clusterproof.report.figures.clusters import CLUSTER_COLORS, build_embedding_layers
from clusterproof.report.figures.flow import build_flow_plot
from clusterproof.report.plotting.charts import (
    BLUE,
    GRAY,
    VERMILION,
    Axis,
    Bars,
    ColorScale,
    LegendEntry,
    Panels,
    Plot,
)
from clusterproof.report.plotting.heatmap import Z_SCORE_SCALE, Heatmap
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.tables import extract_matrix, extract_strings, standardize_rows

MAX_COMPOSITION_ROWS = 40
UNMATCHED_LEGEND = [LegendEntry("no match; matched clusters share a colour", GRAY)]


@dataclass(frozen=True)
class ComparisonFigures:
    """Builds the charts of one comparison. A tuple has an entry for A and one for B."""

    output: JobOutput
    summary: ComparisonSummary
    titles: tuple[str, str]

    def build_pair_heatmap(self, column: str, max_value: float | None) -> Plot:
        """Plot a column of pairs.csv as A's clusters × B's, with the matches on the diagonal."""
        names, pairs = self._list_clusters(), self.output.tables["pairs"]
        rows, columns = ordered = [list(self._assign_colors(index)) for index in (0, 1)]
        order = np.ix_(
            *([n.index(name) for name in o] for n, o in zip(names, ordered, strict=True))
        )
        values, is_match = (
            pairs[name].to_numpy().reshape(len(rows), -1)[order] for name in (column, "match")
        )
        scale = ColorScale(column, "Blues", 0, max_value or max(np.ceil(values.max()), 1))
        plot = Heatmap(values, rows, columns, scale, marks=[("match", "o", is_match)]).build_plot()
        y_axis = replace(plot.y, title=self.titles[0], is_opposite=False)
        return replace(plot, x=replace(plot.x, title=self.titles[1]), y=y_axis)

    def build_composition_plot(self, noun: str) -> Plot:
        """Plot each match's and each unmatched cluster's percentage of both datasets."""
        summary, rows = self.summary, self.output.tables["clusters"].to_pylist()
        sizes = {(row["dataset"], row["cluster"]): row["size"] for row in rows}
        groups = [
            *((match.clusters_a, match.clusters_b) for match in summary.matches),
            *(([name], []) for name in summary.unmatched_a),
            *(([], [name]) for name in summary.unmatched_b),
        ][:MAX_COMPOSITION_ROWS]
        bars = []
        for index, (key, color) in enumerate([("a", BLUE), ("b", VERMILION)]):
            counts = np.array([sum(sizes[key, name] for name in group[index]) for group in groups])
            total = sum(size for (dataset, _), size in sizes.items() if dataset == key)
            names = [f"{' + '.join(g[index])}: {n:,}" for g, n in zip(groups, counts, strict=True)]
            y, label = np.arange(len(groups)) + 0.38 * index - 0.19, self.titles[index]
            bars.append(
                Bars(
                    y,
                    100 * counts / total,
                    color,
                    label=label,
                    names=names,
                    thickness=0.38,
                    is_horizontal=True,
                )
            )
        labels = format_distinct_labels([" + ".join(a or b) for a, b in groups], 28)
        return Plot(
            Axis(f"% of the dataset's {noun}"),
            Axis(categories=labels),
            bars,
            height=max(26 * len(groups), 200),
        )

    def build_profile_heatmap(self) -> Plot:
        """Plot the z-scores of each cluster's feature means, centered within each dataset."""
        table = self.output.tables["profiles"]
        datasets, means = np.array(extract_strings(table)), extract_matrix(table, 2)
        masks = datasets == "a", datasets == "b"
        for mask in masks:
            means[mask] -= means[mask].mean(axis=0)
        # Expression is standardized over both datasets: separate scaling would amplify the noise of
        # a barely expressed gene. Other features may differ in units, so each is scaled alone.
        for rows in [slice(None)] if "scale" in self.output.result["decisions"] else masks:
            means[rows] = standardize_rows(means[rows].T).T
        clusters = zip(datasets, extract_strings(table, 1), strict=True)
        names = [f"{dataset.upper()}: {cluster}" for dataset, cluster in clusters]
        return Heatmap(means, names, table.column_names[2:], Z_SCORE_SCALE, means).build_plot()

    def build_flow_plot(self) -> Plot:
        """Plot the fractions of each dataset's clusters that fall into each joint cluster."""
        names, tables = self._list_clusters(), self.output.tables
        colors = [list(map(self._assign_colors(i).__getitem__, names[i])) for i in (0, 1)]
        plot = build_flow_plot([extract_matrix(tables[name]) for name in "qr"], names, colors)
        return replace(plot, legend=UNMATCHED_LEGEND)

    def build_embedding_panels(self) -> Panels:
        """Plot each dataset on the same two principal components."""
        table, axes = self.output.tables["embedding"], []
        for name in ("pc1", "pc2"):
            values = table[name].to_numpy()
            margin = 0.05 * np.ptp(values) or 1
            axes.append(Axis(name.upper(), limits=(values.min() - margin, values.max() + margin)))
        plots = []
        for index, key in enumerate("ab"):
            rows = table.filter(pc.field("dataset") == key)
            layers = build_embedding_layers(rows, self._assign_colors(index))
            title = format_label(self.titles[index])
            plots.append(
                Plot(axes[0], axes[1], layers, title=title, height=380, legend=UNMATCHED_LEGEND)
            )
        return Panels(plots, 2)

    def _list_clusters(self) -> list[list[str]]:
        return [extract_strings(self.output.tables[name]) for name in "qr"]

    def _assign_colors(self, dataset_index: int) -> dict[str, str]:
        """Map a dataset's clusters to the color of their match, and then the unmatched to gray."""
        colors = {
            name: color
            for match, color in zip(self.summary.matches, cycle(CLUSTER_COLORS))
            for name in (match.clusters_b if dataset_index else match.clusters_a)
        }
        return colors | {n: GRAY for n in self._list_clusters()[dataset_index] if n not in colors}
