"""Reports of results from earlier releases, mostly from a real store of release 0.1."""

import hashlib
import io
import json
import lzma
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from clusterproof.jobs.arrow_stream import deserialize_table
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.upgrade import upgrade_output
from clusterproof.kinds import build_report_page
from clusterproof.library.result_kinds import build_result
from clusterproof.report.text.references import find_references
from report.jobs import run_job
from report.locators import locate, locate_column, open_section, read_points, search_table

STORE_DIRECTORY = Path(__file__).parents[1] / "service/format_1"
KINDS = ["segregation", "study", "comparison", "calibration"]


def iter_redis_commands():
    """Parse the append-only file, in which each command is a RESP array of bulk strings."""
    stream = io.BytesIO(lzma.decompress((STORE_DIRECTORY / "appendonly.aof.xz").read_bytes()))
    while header := stream.readline():
        yield [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(int(header[1:]))]


@cache
def load_stored_outputs():
    """Return every stored output by job ID. A file is stored in fields NAME/0, NAME/1 and so on."""
    outputs = {}
    for _, key, *arguments in iter_redis_commands():
        if key.endswith(b":artifacts"):
            fields, files = dict(zip(arguments[::2], arguments[1::2], strict=True)), {}
            for field in sorted(fields, key=lambda field: int(field.rpartition(b"/")[2])):
                name = field.decode().rpartition("/")[0]
                files[name] = files.get(name, b"") + fields[field]
            tables = {n[:-4]: deserialize_table(files[n]) for n in files if n.endswith(".csv")}
            outputs[key.decode().split(":")[2]] = JobOutput(
                json.loads(files["result.json"]), tables
            )
    return outputs


def list_stored_outputs(kind):
    return {
        id: output for id, output in load_stored_outputs().items() if output.result["kind"] == kind
    }


@pytest.fixture(scope="module")
def write_stored_results(tmp_path_factory):
    """Write all stored results of a kind, and return their output directories by job ID."""

    @cache
    def write_results(kind):
        root, outputs = tmp_path_factory.mktemp(kind), list_stored_outputs(kind)
        for job_id, output in outputs.items():
            build_result(output).write(root / job_id)
        return {job_id: root / job_id for job_id in outputs}

    return write_results


@pytest.mark.parametrize("kind", KINDS)
def test_stored_result_renders_every_artifact_and_keeps_its_bytes(write_stored_results, kind):
    all_digests = json.loads((STORE_DIRECTORY / "expected.json").read_text())["digests"]
    directories = write_stored_results(kind)
    assert directories.keys() & all_digests.keys()
    for job_id, directory in directories.items():
        output = load_stored_outputs()[job_id]
        file_names = {path.relative_to(directory).as_posix() for path in directory.rglob("*.*")}
        assert file_names == set(output.result["artifacts"]) - {"results.zip"}
        for name, digest in all_digests.get(job_id, {}).items():
            if name.endswith((".csv", ".json")):
                assert hashlib.sha256((directory / name).read_bytes()).hexdigest() == digest
        sheets = pd.read_excel(directory / "results.xlsx", None, nrows=30, engine="openpyxl")
        for name, file_name in sheets["contents"][["worksheet", "file"]].to_numpy():
            assert list(sheets[name]) == output.tables[file_name[:-4]].column_names


@pytest.mark.parametrize("kind", KINDS[:3])
def test_upgrade_adds_the_current_columns_as_nulls(kind):
    current_tables = run_job("null study" if kind == "study" else kind)._output.tables
    for output in list_stored_outputs(kind).values():
        upgraded_tables = upgrade_output(output).tables
        for name, stored_table in output.tables.items():
            table = upgraded_tables[name]
            assert table.select(stored_table.column_names).equals(stored_table)
            added_columns = table.drop_columns(stored_table.column_names).columns
            assert all(column.null_count == len(table) for column in added_columns)
            if name.endswith(("segregation", "gene_sets", "sample_calls")):
                assert set(table.column_names) == set(current_tables[name].column_names)


def test_upgrade_returns_a_current_output_unchanged():
    output = run_job("segregation")._output
    assert upgrade_output(output) is output


@pytest.mark.parametrize("kind", ["segregation", "study"])
def test_stored_contrast_shows_only_what_was_computed(write_stored_results, open_report, kind):
    directory = next(iter(write_stored_results(kind).values()))
    page, texts = open_report(directory), []
    for title in ("Summary", "Quality", "Samples", "Segregation", "Methods", "Genes", "Gene sets"):
        open_section(page, title)
        texts.append(page.locator("body").inner_text())
        if title == "Genes":
            genes = pd.read_csv(next(directory.rglob("leading_genes.csv")), index_col=0)
            values = genes.loc[locate(page, ".detail > h3").inner_text()].drop("r_squared")
            np.testing.assert_allclose(read_points(page).y[values.index], values, atol=0.02)
    assert "over half of the segregating sets" in " ".join(texts)
    for phrase in ("Significant", "Probability", "classifier", "rotations", "DESeq2 1.44"):
        assert phrase not in " ".join(texts)

    locate(page, ".detail summary").click()
    alpha = pd.read_csv(next(directory.rglob("alpha.csv")), index_col=0).iloc[0]
    np.testing.assert_allclose(read_points(page).x[alpha.index], alpha, atol=0.006)
    sets = pd.read_csv(next(directory.rglob("segregation.csv")))
    search_table(page, sets.top_genes[0].split(";")[0])
    expect(locate(page, ".detail")).to_contain_text("kept no set's genes")
    expect(locate_column(page, "Gene set").first).to_have_text(sets.gene_set[0])


@pytest.mark.parametrize(
    ("version", "algorithm", "author"),
    [("0.2.0", "Louvain", "Blondel"), ("0.3.0", "Leiden", "Traag")],
)
def test_methods_cite_the_graph_algorithm_of_the_stored_release(version, algorithm, author):
    output = run_job("comparison")._output
    result = deepcopy(output.result)
    result["versions"]["clusterproof"] = version
    result["decisions"]["algorithms"]["union"] = "graph"
    methods = build_report_page(replace(output, result=result)).methods
    assert f"clusters by the {algorithm}" in methods
    assert any(reference.startswith(author) for reference in find_references(methods))


def test_upgrade_restores_the_summary_fields_that_release_0_2_lacked():
    output = run_job("comparison")._output
    result = deepcopy(output.result)
    result["versions"]["clusterproof"] = "0.2.0"
    for name in ("datasets", "fewest_shared_features", "groups", "conflicts", "named"):
        del result["summary"][name]
    assert build_result(replace(output, result=result)).summary == run_job("comparison").summary


def test_upgrade_derives_significant_from_q_values_of_release_0_2():
    output = run_job("segregation")._output
    result, tables = deepcopy(output.result), dict(output.tables)
    result["versions"]["clusterproof"] = "0.2.0"
    tables["segregation"] = tables["segregation"].drop_columns("significant")
    stored = replace(output, result=result, tables=tables)
    sets = upgrade_output(stored).tables["segregation"].to_pandas().dropna(subset="q_specific")
    assert list(sets.significant) == list(sets.q_specific <= 0.05)
    assert "Efron" not in build_report_page(stored).methods
    assert "Efron" in build_report_page(output).methods
