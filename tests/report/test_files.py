"""The figures, workbook and HTML of a report, tested without a browser."""

import io
import re
from concurrent.futures import BrokenExecutor, Future
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.image import imread
from sklearn.decomposition import PCA

from clusterproof.kinds import build_report_page
from clusterproof.report import workbook
from clusterproof.report.plotting import charts
from clusterproof.report.plotting.drawing import draw_chart, measure_width, render_figure
from clusterproof.report.plotting.heatmap import Z_SCORE_SCALE, Heatmap
from clusterproof.report.plotting.labels import format_distinct_labels
from clusterproof.report.plotting.layout import resolve_layout
from clusterproof.report.rendering import Renderer
from report.jobs import (
    JOBS,
    SPECIAL_CLASS,
    SPECIAL_SET_NAMES,
    run_job,
    simulate_search_cases,
    simulate_special_names,
)
from support import simulate_experiment


def read_svg_texts(path):
    return [node.text for node in ElementTree.parse(path).iter() if node.tag.endswith("}text")]


@pytest.mark.parametrize("job", JOBS)
def test_every_figure_is_written_as_svg_and_png(write_output, job):
    directory = write_output(job)
    expected_names = set(pd.read_json(directory / "result.json", typ="series").artifacts) - {
        "results.zip"
    }
    assert {
        path.relative_to(directory).as_posix() for path in directory.rglob("*.*")
    } == expected_names
    for path in directory.rglob("*.svg"):
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
        assert imread(path.with_suffix(".png")).std() > 0.01


def test_special_characters_are_literal_in_figures_and_workbook(write_output):
    directory = write_output("segregation")
    labels = {text.lstrip("★ ") for text in read_svg_texts(directory / "alpha_heatmap.svg")}
    assert set(SPECIAL_SET_NAMES) <= labels
    sheet = openpyxl.load_workbook(directory / "results.xlsx")["segregation"]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert set(SPECIAL_SET_NAMES) <= {cell.value for cell in sheet["A"]}


def test_workbook_contents_sheet_reports_truncated_tables(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_CELL_COUNT", 20_000)
    result = simulate_special_names().run_segregation()
    sheets = pd.read_excel(
        io.BytesIO(workbook.render_workbook(result._output.tables)),
        sheet_name=None,
        engine="openpyxl",
    )
    contents = sheets["contents"].set_index("worksheet")
    assert contents.rows_here["alpha"] == len(sheets["alpha"]) < contents.rows_in_file["alpha"]
    assert len(sheets["sample_calls"]) == 15


def test_pca_matches_scikit_learn():
    experiment = simulate_experiment()
    result, pca = experiment.run_segregation(), PCA(2).fit(experiment.matrix.T)
    np.testing.assert_allclose(
        result.pca.abs(), np.abs(pca.transform(experiment.matrix.T)), atol=1e-5
    )
    first = result.pca_genes.query("component == 1")
    assert first.index[0] == experiment.matrix.index[np.abs(pca.components_[0]).argmax()]
    assert first.component_share.iloc[0] == pytest.approx(
        pca.explained_variance_ratio_[0], abs=1e-6
    )


def test_gene_values_and_set_genes_decode_as_documented():
    experiment = simulate_search_cases()
    # With a pseudocount of 1, the constant gene would be 0 among log intensities, and so missing.
    experiment.matrix = np.log2(experiment.matrix + 2)
    result = experiment.run_segregation(values="log")
    genes = result.gene_values
    levels = np.array([list(bytes.fromhex(text)) for text in genes.levels])
    steps = (genes.highest - genes.lowest).to_numpy()[:, None] / 255
    errors = genes.lowest.to_numpy()[:, None] + levels * steps - experiment.matrix.loc[genes.index]
    assert (errors.abs() <= steps / 2 + 1e-5).all(axis=None)
    for name, rows in result.set_genes.rows.items():
        members = {genes.index[int(row) - 1] for row in rows.split()}
        assert members == set(experiment.sets[name]) - {"ABSENT"}


def test_heatmap_marks_significant_sets(write_output):
    directory = write_output("segregation")
    sets = pd.read_csv(directory / "segregation.csv")[:40]
    marks = np.where(sets.significant, "★", "")
    assert len(set(marks)) > 1
    names = sets.gene_set.str.removeprefix("'")
    assert set((marks + " " + names).str.strip()) <= set(
        read_svg_texts(directory / "alpha_heatmap.svg")
    )


def test_saved_figures_name_their_contrast_dataset_axes_and_legend(write_output):
    [directory] = [
        p.parent for p in write_output("study").glob("*/volcano.svg") if "sham" not in str(p)
    ]
    for path in directory.glob("*.svg"):
        text = " ".join(read_svg_texts(path))
        assert f"{SPECIAL_CLASS} against control" in text
        assert "Data: matrix" in text
    expected = {
        "Volcano plot of genes",
        "log2 fold change",
        "−log10 p",
        f"higher in {SPECIAL_CLASS}",
    }
    assert expected <= set(read_svg_texts(directory / "volcano.svg"))


def test_automatic_labels_take_a_free_side_or_are_omitted():
    """Six labels are at one point, which has four sides. The seventh is at the right edge."""
    labels = charts.Texts(
        [5] * 6 + [10], [5] * 7, [f"gene {n}" for n in range(7)], placement="auto"
    )
    axis = charts.Axis(limits=(0, 10))
    [plot] = resolve_layout(charts.Plot(axis, axis, [labels])).plots
    sides = {text: layer.placement for layer in plot.layers for text in layer.texts}
    expected = {0: "right", 1: "left", 6: "left"}
    assert {f"gene {n}": side for n, side in expected.items()}.items() <= sides.items()
    assert not {"gene 4", "gene 5"} & sides.keys()


def test_long_labels_elide_common_parts(write_output):
    labels = read_svg_texts(write_output("study") / "sham_vs_control/alpha_heatmap.svg")
    assert {f"…well{number}…" for number in range(12)} <= set(labels)
    assert format_distinct_labels(["short", "names"], 20) == ["short", "names"]
    assert format_distinct_labels(["T (one)", "x" * 30 + " (two)"], 20)[0] == "T (one)"
    single_words = ["x" * 30 + middle + "y" * 30 for middle in "AB"]
    assert format_distinct_labels([*single_words, "z"], 20) == ["…A…", "…B…", "z"]


def test_heatmap_labels_row_groups_above_max_label_count():
    names, groups = list(map(str, range(200))), ["T"] * 150 + ["rare"] + ["B"] * 49
    plot = Heatmap(np.eye(200), names, names, Z_SCORE_SCALE, row_groups=groups).build_plot()
    assert list(filter(None, plot.y.categories)) == ["T", "B"]


@given(
    st.lists(st.lists(st.sampled_from(["a" * 14, "b", "_", "…", "\n"])).map("".join), min_size=1)
)
def test_distinct_names_get_distinct_labels(names):
    assert len(set(format_distinct_labels(names, 16))) >= len(set(names))


@pytest.mark.parametrize("text", ["HALLMARK_WNT_SIGNALING", "little illicit filaments", "Жщ 0123"])
def test_measure_width_is_a_tight_upper_bound(text):
    def draw_label():
        figure = Figure((3, 1))
        figure.text(0, 0.5, text)
        return figure

    [png] = render_figure(draw_label, ["png"])
    rendered_width = np.flatnonzero(imread(io.BytesIO(png)).min(axis=(0, 2)) < 0.9).max() / 200
    assert rendered_width <= measure_width([text]) <= 1.1 * rendered_width


@pytest.mark.parametrize("columns", [np.zeros(3), np.append(np.zeros(1500), 1)])
def test_heatmap_draws_identical_columns(columns):
    values, names = np.array([columns, columns]), list(map(str, range(len(columns))))
    figure = draw_chart(Heatmap(values, ["a", "b"], names, Z_SCORE_SCALE, values).build_plot(), "")
    assert values.shape in [
        image.get_array().shape for axes in figure.axes for image in axes.images
    ]


@pytest.mark.parametrize("job", ["segregation", "study", "training", "comparison"])
def test_every_citation_has_a_reference(write_output, job):
    page = BeautifulSoup((write_output(job) / "report.html").read_text(), "html.parser")
    references = [item.text for item in page.select(".references li")]
    cited = re.findall(
        r"([A-Z]\w+)(?: et al\.| and \w+| Ontology Consortium)? ((?:19|20)\d\d)\b",
        page.select_one(".methods").text,
    )
    assert cited
    for author, year in cited:
        assert any(line.startswith(author) and f"({year})" in line for line in references)


def test_renderer_draws_the_figures_of_a_failed_figure_process():
    output, alternate_figures = run_job("calibration")._output, Future()
    alternate_figures.set_exception(BrokenExecutor())
    artifacts = Renderer(output, build_report_page(output)).render_artifacts(alternate_figures)
    assert {"roc.svg", "roc.png", "report.html"} <= dict(artifacts).keys()
