"""Test classifier.zip. Never regenerate format_1/, which was trained on the simulated example."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clusterproof import InputError, classify, train
from clusterproof.classification.request import ClassificationRequest, TrainingRequest
from support import run_command

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
CONTENT = (FIXTURE_DIRECTORY / "classifier.zip").read_bytes()


def to_frame(inline):
    return pd.DataFrame(inline.data, inline.index, inline.columns)


SAMPLE = to_frame(ClassificationRequest.build_example().matrix)


def test_format_1_classifier_reproduces_recorded_calls():
    calls = classify(
        to_frame(TrainingRequest.build_example().matrix), FIXTURE_DIRECTORY / "classifier.zip"
    ).calls
    expected = pd.read_csv(FIXTURE_DIRECTORY / "calls.csv", index_col=0)
    pd.testing.assert_frame_equal(calls[expected.columns], expected, check_dtype=False, atol=1e-4)
    assert calls.call.tolist() == ["control"] * 4 + ["treated"] * 5


def test_archive_is_deterministic_and_contains_no_sample_data(example_directory):
    logs = np.log2(pd.read_csv(example_directory / "counts.csv", index_col=0) + 1.5)
    inputs = example_directory / "samples.csv", example_directory / "sets.gmt"
    content = train(logs, *inputs, by="condition").classifier
    assert train(logs.iloc[:, ::-1], *inputs, by="condition").classifier == content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.namelist() == ["classifier.json", "genes.parquet"]
        genes = pd.read_parquet(io.BytesIO(archive.read("genes.parquet"))).set_index("gene")
    assert not any(name.encode() in content for name in logs)
    differences = np.abs(genes.to_numpy()[:, :, None] - logs.loc[genes.index].to_numpy()[:, None])
    assert (differences < 1e-3).mean(axis=0).max() < 0.05


def build_modified_archive(**fields):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(CONTENT)) as source, zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("genes.parquet", fields.pop("genes", source.read("genes.parquet")))
        manifest = json.loads(source.read("classifier.json")) | fields
        archive.writestr("classifier.json", json.dumps(manifest))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a classifier"),
        (b"gene,a\nTP53,1\n", "not a classifier"),
        (CONTENT[:-30], "corrupt"),
        (build_modified_archive(kind="something else"), "not a classifier"),
        (build_modified_archive(format=3), "format 3.*upgrade"),
        (build_modified_archive(format="x"), "corrupt"),
        (build_modified_archive(genes=b"PAR1"), "corrupt"),
        (build_modified_archive(classes=["a", "b", "c"]), "corrupt"),
        (build_modified_archive(axes=[{"slope": 1, "genes": [8], "weights": [1]}]), "corrupt"),
        (
            build_modified_archive(
                sets=[{"name": "", "description": "", "of_class": 0, "genes": [9]}]
            ),
            "corrupt",
        ),
        (build_modified_archive(trend=None), "corrupt"),
    ],
    ids=range(11),
)
def test_invalid_or_corrupt_archive_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        classify(SAMPLE, content)


def test_bit_flip_is_rejected_or_leaves_calls_unchanged():
    expected, rng = classify(SAMPLE, CONTENT).calls, np.random.default_rng(0)
    for offset in [*rng.integers(len(CONTENT), size=60), *range(len(CONTENT) - 140, len(CONTENT))]:
        content = bytearray(CONTENT)
        content[offset] ^= 1 << rng.integers(8)
        try:
            calls = classify(SAMPLE, bytes(content)).calls
        except InputError:
            continue
        pd.testing.assert_frame_equal(calls, expected)


def test_classify_command_accepts_single_sample_count_file(example_directory, tmp_path):
    inputs = [example_directory / "counts.csv", "--samples", example_directory / "samples.csv"]
    options = ["--by", "condition", "--gene-sets", example_directory / "sets.gmt"]
    assert run_command("train", *inputs, *options, "--out", tmp_path / "model").returncode == 0
    counts = pd.read_csv(example_directory / "counts.csv", index_col=0)
    counts.unknown_3.to_csv(tmp_path / "patient.txt", sep="\t", header=False)
    arguments = ["classify", tmp_path / "patient.txt", "--out", tmp_path / "call", "--summary"]
    assert "requires --server" in run_command(*arguments, "--classifier", "model@2").stderr
    process = run_command(*arguments, "--classifier", tmp_path / "model/classifier.zip")
    assert "Called treated: patient.txt." in process.stdout, process.stderr
    assert "patient.txt: treated" in (tmp_path / "call/report.html").read_text()


@pytest.mark.parametrize(
    "template",
    [
        "{gene}\t{count}",
        "N_unmapped\t9\t9\t9|{gene}\t{count}\t0\t{count}",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads|{gene}\t900\t750.5\t3.5\t{count}.000",
        "gene_id\tlength\texpected_count\tTPM\tFPKM|{gene}\t900\t{count}.00\t3.5\t2.5",
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam|{gene}\tchr1\t5\t905\t+\t900\t{count}",
        "gene,01005|{gene},{count}",
    ],
    ids=["HTSeq", "STAR", "Salmon", "RSEM", "featureCounts", "CSV"],
)
def test_single_sample_file_is_parsed_in_each_quantifier_format(template, tmp_path):
    *header, row = template.split("|")
    rows = [row.format(gene=gene, count=int(count)) for gene, count in SAMPLE.patient_1.items()]
    (tmp_path / "counts.txt").write_text("\n".join([*header, *rows, ""]))
    expected = classify(SAMPLE, CONTENT).calls.to_numpy().tolist()
    for path in (tmp_path / "counts.txt", tmp_path):
        assert classify(path, CONTENT).calls.to_numpy().tolist() == expected
