"""The client's analyses return the same results as the library's."""

import pandas as pd
import pytest

import clusterproof
from cells import simulate_cells
from support import CONTRAST

DATA = clusterproof.example_data()
BULK = DATA.counts, DATA.samples, DATA.sets
TIMED_SAMPLES = DATA.samples[:12].assign(arm=list("ab") * 6, day=[0, 0, 1, 1, 5, 5] * 2)
CELLS = [simulate_cells("t0 t1 t2", seed) for seed in (1, 2, 3)]
CELLS[1].obs["day"], CELLS[1].var["note"] = pd.Timestamp(2020, 1, 1), [None, "a", 1, 2.5] * 100
CELLS[2].raw = CELLS[2]
CELLS[0].obs["CD4/CD8"] = 1.5


def collect_frames(result):
    frames = {
        name: value for name, value in vars(result).items() if isinstance(value, pd.DataFrame)
    }
    for directory, tables in (
        getattr(result, "contrasts", {}) | getattr(result, "terms", {})
    ).items():
        frames |= {f"{directory}/{name}": frame for name, frame in collect_frames(tables).items()}
    return frames


def assert_results_equal(remote, local):
    assert (type(remote), remote.summary, remote.warnings) == (
        type(local),
        local.summary,
        local.warnings,
    )
    assert collect_frames(remote).keys() == collect_frames(local).keys()
    for name, frame in collect_frames(local).items():
        pd.testing.assert_frame_equal(
            collect_frames(remote)[name], frame, check_exact=True, obj=name
        )


@pytest.mark.parametrize(
    ("analysis", "inputs", "options"),
    [
        ("segregate", BULK, CONTRAST),
        (
            "study",
            (DATA.counts[:300], DATA.samples.condition.to_numpy()),
            {"reference": "control", "test": "treated"},
        ),
        ("study", (DATA.counts[:300], TIMED_SAMPLES, DATA.sets), {"by": "arm", "time": "day"}),
        ("compare", (DATA.a, DATA.b.reset_index()), {}),
        ("compare", CELLS[:2], {"labels_a": "cell_type", "labels_b": CELLS[1].obs.cell_type}),
        ("compare", CELLS, {"labels": "cell_type"}),
        ("compare", CELLS[1:], {"labels": "cell_type", "layer_b": "raw"}),
        ("run_qc", (DATA.counts.assign(treated_1=DATA.counts.treated_1 // 100),), {}),
        ("calibrate", (), {"repeats": 2}),
    ],
    ids=["segregate", "study", "time-course", "tables", "cells", "many", "raw", "qc", "calibrate"],
)
def test_in_memory_inputs_give_the_same_result_as_the_library(client, analysis, inputs, options):
    remote = getattr(client, analysis)(*inputs, **options)
    assert_results_equal(remote, getattr(clusterproof, analysis)(*inputs, **options))
    assert client.request(remote.job).get_file_ids() <= {file.id for file in client.files()}
    assert CELLS[0].obs.cell_type.dtype == "str"


def test_paths_and_saved_classifiers_give_the_same_result_as_the_library(
    client, example_directory, tmp_path
):
    paths = [example_directory / name for name in ("counts.csv", "samples.csv", "sets.gmt")]
    trained = client.train(*paths, by="condition")
    assert trained.classifier == clusterproof.train(*paths, by="condition").classifier
    client.keep_classifier("by-client", trained.job)
    local = clusterproof.classify(DATA.counts.unknown_3, trained)
    assert_results_equal(client.classify(DATA.counts.unknown_3, trained), local)
    by_name = client.classify(DATA.counts.unknown_3, "by-client@1")
    pd.testing.assert_frame_equal(by_name.calls, local.calls)
    by_name.write(tmp_path)
    assert "by-client version 1" in (tmp_path / "report.html").read_text()
    with pytest.raises(clusterproof.InputError, match='no class "x"'):
        client.segregate(*paths, by="condition", reference="x", test="treated")


@pytest.mark.parametrize("genes", [DATA.genes, DATA.sets["induced_1"]], ids=["table", "list"])
def test_enrichment_gives_the_same_result_as_the_library(client, genes):
    local = clusterproof.enrich_genes(genes, DATA.sets)
    assert local.summary.contrasts[0].sets_significant > 0
    assert_results_equal(client.enrich_genes(genes, DATA.sets), local)
