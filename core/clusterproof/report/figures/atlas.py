"""The figures of a comparison of named datasets."""

import numpy as np
import pyarrow as pa
from scipy.cluster.hierarchy import leaves_list, linkage

from clusterproof.inputs.names import find_indices
from clusterproof.report.plotting.charts import Axis, Bars, ColorScale, Layer, Plot, Texts
from clusterproof.report.plotting.heatmap import Heatmap
from clusterproof.report.plotting.labels import format_distinct_labels, format_label
from clusterproof.report.tables import extract_strings

# With more datasets, a box shows that a dataset has the group, but has no text.
MAX_LABELED_DATASETS = 8
MAX_ROOT_GROUPS = 150
BOX_COLORS = ["#BFDCEF", "#F6D9B8"]


def build_group_tree(groups: pa.Table, clusters: pa.Table) -> Plot:
    """Plot a row per row of `groups`, a column per dataset, and a box per row of `clusters`."""
    datasets = list(dict.fromkeys(extract_strings(clusters, "dataset")))
    # Each group's path from its root, such as ["T cell", "CD4"]. Parents precede their children.
    path_by_label: dict[str, list[str]] = {"": []}
    for label, parent in zip(extract_strings(groups), extract_strings(groups, 1), strict=True):
        path_by_label[label] = [*path_by_label[parent], label]
    roots = [path[0] for path in path_by_label.values() if len(path) == 1]
    root_indices = {label: index for index, label in enumerate(roots[:MAX_ROOT_GROUPS])}
    paths = [path for path in path_by_label.values() if path and path[0] in root_indices]
    first_rows = {path[-1]: row for row, path in enumerate(paths)}
    last_rows = {label: row for row, path in enumerate(paths) for label in path}

    cells = [cell for cell in clusters.to_pylist() if cell["harmonised_label"] in first_rows]
    x = [datasets.index(cell["dataset"]) for cell in cells]
    tops, bottoms = (
        np.array([rows[cell["harmonised_label"]] for cell in cells])
        for rows in (first_rows, last_rows)
    )
    colors = [BOX_COLORS[root_indices[cell["coarse_label"]] % 2] for cell in cells]
    names = [f"{cell['cluster']} ({cell['dataset']}): {cell['size']:,}" for cell in cells]
    layers: list[Layer] = [
        Bars(x, bottoms + 0.45, colors, names=names, starts=tops - 0.45, thickness=0.96)
    ]
    if len(datasets) <= MAX_LABELED_DATASETS:
        texts = [
            f"{format_label(cell['cluster'], 14)}: " * (cell["cluster"] != cell["harmonised_label"])
            + f"{cell['size']:,}"
            for cell in cells
        ]
        layers.append(Texts(x, (tops + bottoms) / 2, texts))
    titles = [format_label(path[-1], 32) + " ┘" * (len(path) - 1) for path in paths]
    return Plot(
        Axis(categories=format_distinct_labels(datasets, 24), is_opposite=True),
        Axis(categories=titles),
        layers,
        width=(150 if layers[1:] else 20) * len(datasets),
    )


def build_similarity_heatmap(clusters: pa.Table, pairs: pa.Table) -> Plot:
    """Plot the similarity of all clusters, ordered by average linkage."""
    keys = pa.array(_format_clusters(clusters, "", "{}\0{}"))
    rows, columns = (
        find_indices(pa.array(_format_clusters(pairs, suffix, "{}\0{}")), keys)
        for suffix in ("_a", "_b")
    )
    values = np.eye(len(clusters))
    values[rows, columns] = values[columns, rows] = pairs["similarity"].fill_null(0).to_numpy()
    order = leaves_list(linkage(1 - values[np.triu_indices(len(values), 1)], "average"))
    clusters = clusters.take(order)
    names = _format_clusters(clusters, "", "{} ({})")
    scale = ColorScale("similarity", "Blues", 0, 1)
    groups = extract_strings(clusters, "coarse_label")
    return Heatmap(
        values[np.ix_(order, order)], names, names, scale, row_groups=groups
    ).build_plot()


def _format_clusters(table: pa.Table, suffix: str, template: str) -> list[str]:
    columns = (extract_strings(table, name + suffix) for name in ("cluster", "dataset"))
    return list(map(template.format, *columns, strict=True))
