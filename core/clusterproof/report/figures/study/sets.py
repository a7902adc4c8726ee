"""The figures of one test's gene sets."""

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.report.figures import themes
from clusterproof.report.hypotheses.hypothesis import Hypothesis
from clusterproof.report.plotting.charts import Chart
from clusterproof.report.tables import format_set_title


def build_dot_plot(test: Hypothesis) -> Chart:
    """Plot the leading themes of `test`."""
    leaders = _build_points(test, test.select_theme_leaders()[: themes.MAX_DOTS])
    return themes.build_dot_plot(leaders, test.get_option("max_q"), test.palette.end_colors)


def build_theme_map(test: Hypothesis) -> Chart:
    """Draw the network of the significant sets in the leading themes of `test`."""
    sets = test.sets.filter(test.sets["significant"])
    names = sets["theme"].drop_null().unique()[: themes.MAX_MAPPED_THEMES]
    members = [sets.filter(pc.equal(sets["theme"], name)) for name in names]
    points = [_build_points(test, table[: themes.MAX_SETS_PER_THEME]) for table in members]
    return themes.build_theme_map(points, test.palette.end_colors)


def _build_points(test: Hypothesis, sets: pa.Table) -> list[themes.ThemePoint]:
    return [
        themes.ThemePoint(
            row["gene_set"],
            format_set_title(row["gene_set"], row["description"]),
            row["direction"],
            row["genes"],
            row["q_primary"],
            row["significant"],
            members,
        )
        for row, members in zip(sets.to_pylist(), test.experiment.list_members(sets), strict=True)
    ]
