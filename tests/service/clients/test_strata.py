"""A stratified study on workers, with the labels of an earlier job."""

import pandas as pd
import pytest

import clusterproof
from clusterproof_cli.client import Client, JobFailedError
from multi_sample_cells import SETS, simulate_donor_cells

pytestmark = pytest.mark.filterwarnings("ignore::clusterproof.ResultWarning")


def test_study_takes_the_labels_of_an_earlier_job_of_the_same_key(service, client, http):
    cells = simulate_donor_cells({"B cells": 15, "T cells": 15}, donor_count=3)
    files = {name: cells[cells.obs.donor == name].copy() for name in ("d0", "d1", "d2")}
    comparison = client.compare(files, labels="cell_type")
    options = {"by": "condition", "block": "donor", "stratify_by": "harmonised_label"}
    remote = client.study(files, gene_sets=SETS, labels=comparison.job, **options)
    local = clusterproof.study(files, gene_sets=SETS, labels=comparison, **options)
    assert (remote.summary, remote.warnings) == (local.summary, local.warnings)
    pd.testing.assert_frame_equal(remote.gene_responses, local.gene_responses)
    directory = f"/v1/jobs/{remote.job}/artifacts/{remote.strata.folder.iloc[0]}"
    assert http.get(f"{directory}/result.json").json()["summary"]["contrasts"]
    assert http.get(f"{directory}/treated_vs_control/differential.json").json()["total"] == 200
    with (
        Client(service.url, client.create_key("other-laboratory").key) as other,
        pytest.raises((JobFailedError, clusterproof.InputError), match="has no assignments"),
    ):
        other.study(files, gene_sets=SETS, labels=comparison.job, **options)
