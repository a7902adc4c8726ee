"""Gene set files and classifiers that expand in memory are rejected."""

import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clusterproof
from clusterproof import InputError, limits
from clusterproof.classification.classifier_file import load_classifier
from clusterproof.genes.sets.parsers import parse_gmx
from clusterproof.inputs.sources import File
from support import simulate_counts


def test_ragged_gmx_counts_its_padding(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GENE_SET_BYTES", 2**20)
    rows = [[f"set{number}" for number in range(1000)], *[["TP53"]] * 1000]
    with pytest.raises(InputError, match="the limit for a gene set file"):
        parse_gmx(rows, False, "sets.gmx")


def test_classifier_with_a_repeated_long_gene_name_is_rejected(tmp_path):
    experiment = simulate_counts()
    result = clusterproof.train(
        experiment.matrix, experiment.sheet, experiment.sets, by="condition"
    )
    result.write(tmp_path, report=False)
    genes = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), pa.array(["x" * 2**19]))
    pq.write_table(pa.table({"gene": genes}), parquet := io.BytesIO())
    with (
        zipfile.ZipFile(tmp_path / "classifier.zip") as original,
        zipfile.ZipFile(content := io.BytesIO(), "w") as archive,
    ):
        archive.writestr("classifier.json", original.read("classifier.json"))
        archive.writestr("genes.parquet", parquet.getvalue())
    with pytest.raises(InputError, match="the limit for a classifier"):
        load_classifier(File("classifier.zip", content.getvalue()))
