"""The content of pages that no job of `JOBS` has, without a browser."""

import numpy as np

import clusterproof
from clusterproof.kinds import build_report_page
from clusterproof.report.rendering import Renderer
from multi_sample_cells import SETS, simulate_donor_cells
from support import simulate_experiment


def render_html(result):
    """Render report.html, which builds every table and chart. Return it and its page."""
    page = build_report_page(result._output)
    return Renderer(result._output, page).render("report.html").decode(), page


def test_stratified_study_plots_the_changes_and_proportions_of_its_tables():
    cells = simulate_donor_cells({"B cells": 15, "T cells": 30}, donor_count=3)
    result = clusterproof.study(cells, None, SETS, by="condition", stratify_by="cell_type")
    html, page = render_html(result)
    assert "2 of 2 levels of cell_type respond" in html

    tiles = page.find_figure("genes_by_stratum")[0].build().layers[0]
    changes = result.gene_responses.filter(like="log2_fold_change:")
    assert tiles.column_names == ["B cells", "T cells"]
    np.testing.assert_allclose(tiles.values, changes.loc[tiles.row_names])
    panels = page.find_figure("proportions")[0].build().plots
    for panel, expected in zip(panels, [100 / 3, 200 / 3], strict=True):
        np.testing.assert_allclose(panel.layers[0].ends, expected)


def test_trait_predictions_are_plotted_in_ascending_order_with_their_intervals():
    experiment = simulate_experiment(controls=20, treated=0, effect=0)
    matrix, sheet = experiment.matrix, experiment.sheet.assign(age=np.arange(20))
    matrix.iloc[:20] += sheet.age.to_numpy() / 2
    options = {"by": "age", "continuous": ["age"], "values": "log", "normalization": "none"}
    result = clusterproof.classify(
        matrix, clusterproof.train(matrix, sheet, experiment.sets, **options)
    )
    intervals, points = render_html(result)[1].find_figure("calls")[0].build().layers
    calls = result.calls.sort_values("predicted_value")
    assert (points.names, points.x) == (list(calls.index), list(calls.predicted_value))
    np.testing.assert_array_equal(
        intervals.x.reshape(-1, 3)[:, :2], calls[["lower_bound", "upper_bound"]]
    )


def test_report_states_the_covariates_log_base_and_missing_values():
    experiment = simulate_experiment(controls=5, treated=5)
    experiment.matrix.iloc[10:16, 0] = np.nan
    experiment.sheet["rin"] = np.random.default_rng(0).uniform(6, 10, 10)
    html, _ = render_html(experiment.run_study(covariates=["rin"], values="log", log_base="10"))
    assert "adjusted for rin" in html
    assert "Logarithms to base 10 were converted to base 2." in html
    assert "1.0% of the values are missing, in 6 genes." in html
