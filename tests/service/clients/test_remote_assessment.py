"""An assessment on the service's workers."""

import pandas as pd

from clusterproof import assess_clusters, example_data


def test_remote_assessment_equals_the_local_one(client):
    table = example_data().a
    local, remote = (
        run(table, resolutions=[1, 2]) for run in (assess_clusters, client.assess_clusters)
    )
    assert remote.summary == local.summary
    for name in ("cluster_pairs", "assignments", "markers", "gene_sets", "nesting"):
        pd.testing.assert_frame_equal(getattr(remote, name), getattr(local, name))
    assert b"The tree of merges" in b"".join(client.artifact(remote.job, "report.html"))
