"""Loading, joining and transforming two tables that are not expression."""

import numpy as np
import pandas as pd
import pytest

from clusterproof import InputError, compare
from support import get_matched_pairs, sample_distant_centers, simulate_blobs

EXPECTED_PAIRS = {("t0", "t0"), ("t1", "t1"), ("t2", "t2")}


@pytest.fixture
def inputs():
    (a, labels_a), (b, labels_b) = (
        simulate_blobs(sample_distant_centers(3, 6), 20, seed, key) for seed, key in enumerate("ab")
    )
    return {"a": a, "b": b, "labels_a": labels_a, "labels_b": labels_b}


def test_features_are_joined_by_name_and_dropped_features_are_reported(inputs):
    expected = compare(**inputs).pairs
    inputs["a"] = inputs["a"].assign(
        extra=np.arange(60), constant=1, note="text", incomplete=np.nan
    )
    inputs["b"] = (
        inputs["b"].assign(constant=1, incomplete=2.0).rename(columns=str.upper).iloc[:, ::-1]
    )
    result = compare(**inputs)
    pd.testing.assert_frame_equal(result.pairs, expected)
    decisions = result.details["decisions"]
    assert decisions["features_only_in_a"] == ["extra"]
    assert decisions["constant_features"] == ["constant"]
    assert decisions["features_mostly_missing"] == ["incomplete"]
    assert decisions["text_columns_in_a"] == ["note"]


def test_items_with_missing_values_or_no_label_are_dropped_and_reported(inputs):
    inputs["a"].loc["a3", "f1"] = np.nan
    inputs["labels_b"] = inputs["labels_b"].rename({"b7": "unknown"})
    result = compare(**inputs)
    assert result.details["decisions"]["items_of_a_with_missing_values"] == ["a3"]
    assert result.details["decisions"]["items_of_b_with_no_label"] == ["b7"]
    assert "1 items that are not in b, such as unknown" in result.warnings[0]
    assert not {"a3", "b7"} & set(result.assignments.item)


@pytest.mark.parametrize(
    "write_labels",
    [
        lambda labels, path: labels[::-1].to_csv(path),
        lambda labels, path: labels.to_csv(path, header=False, sep="\t"),
        lambda labels, path: labels.reset_index().assign(donor="d").to_csv(path),
    ],
)
def test_a_label_file_is_joined_by_name(inputs, tmp_path, write_labels):
    expected = compare(**inputs).assignments
    write_labels(inputs["labels_a"], tmp_path / "labels.csv")
    result = compare(**inputs | {"labels_a": tmp_path / "labels.csv"})
    pd.testing.assert_frame_equal(result.assignments, expected)


def test_table_without_item_names_accepts_integer_labels(inputs, tmp_path):
    for key in "ab":
        table = inputs[key].assign(cluster=np.repeat([10, 2, 1], 20))
        table.to_csv(tmp_path / f"{key}.csv", index=False)
    result = compare(tmp_path / "a.csv", tmp_path / "b.csv", labels_a="cluster", labels_b="cluster")
    assert result.summary.features == 6
    assert [match.clusters_a for match in result.summary.matches] == [["1"], ["2"], ["10"]]


def test_different_units_are_rejected_unless_a_transform_is_set(inputs):
    inputs["b"] *= 100
    with pytest.raises(
        InputError, match=r"b and a seem to be in different units.*option transform"
    ):
        compare(**inputs)
    assert get_matched_pairs(compare(**inputs, transform="standardize")) == EXPECTED_PAIRS


def test_counts_at_different_depths_get_log_proportions(inputs):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1.5, (3, 100)).repeat(20, axis=0)
    for key, depth in [("a", 2), ("b", 200)]:
        inputs[key] = pd.DataFrame(rng.poisson(rates * depth), inputs[key].index)
    result = compare(**inputs)
    assert result.details["decisions"]["transform"] == "log_proportions"
    assert get_matched_pairs(result) == EXPECTED_PAIRS


@pytest.mark.parametrize(
    ("transform", "apply_transform"),
    [("log1p", np.log1p), ("proportions", lambda x: x.div(x.sum(axis=1), axis=0))],
)
def test_transform_option_equals_transforming_the_input(inputs, transform, apply_transform):
    inputs |= {key: inputs[key] + 30 for key in "ab"}
    expected = compare(**inputs | {key: apply_transform(inputs[key]) for key in "ab"}).pairs
    columns = ["similarity", "match", "shared_features"]
    pd.testing.assert_frame_equal(
        compare(**inputs, transform=transform).pairs[columns], expected[columns]
    )


@pytest.mark.parametrize(
    ("build_overrides", "message"),
    [
        (lambda args: {"b": args["b"].add_suffix("x")}, "share no column of numbers"),
        (lambda args: {"b": args["b"][:1]}, "b has 1 usable items; at least 3"),
        (lambda args: {"a": args["a"] * 0, "b": args["b"] * 0}, "every feature .* is constant"),
        (
            lambda args: {"a": args["a"].mask(np.tile(np.eye(6, dtype=bool), (10, 1)))},
            "in 60 of its 60 items",
        ),
        (lambda args: {"labels_a": args["labels_b"]}, "labels_a names no item of a. It has b0"),
        (
            lambda args: {"labels_a": pd.concat([args["labels_a"], args["labels_a"][:1] + "x"])},
            "more than one label to a0",
        ),
        (
            lambda args: {"labels_a": args["labels_a"].to_frame("x").assign(y="y")},
            "option label_column",
        ),
        (lambda args: {"labels_a": "type"}, 'a has no column "type"'),
        (lambda args: {"a": args["a"].rename({"a1": "a0"})}, "1 repeated item names"),
        (lambda args: {"labels_a": None, "k_a": 61}, "k_a is 61, but a has only 60 items"),
        (lambda args: {"k_a": 3}, "labels_a already defines the clusters"),
        (lambda args: {"transform": "log1p"}, "a has negative values"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(inputs, build_overrides, message):
    with pytest.raises(InputError, match=message):
        compare(**inputs | build_overrides(inputs))


def test_labels_are_case_insensitive_and_item_names_can_be_the_last_column(inputs):
    labels = inputs["labels_a"].replace("t0", "alpha")
    labels.iloc[0] = "Alpha"
    inputs |= {"a": inputs["a"].reset_index().iloc[:, ::-1], "labels_a": labels}
    assert compare(**inputs).clusters["size"].tolist() == [20] * 6


@pytest.mark.parametrize(
    ("name", "build_row"), [("Total", pd.DataFrame.sum), ("outlier", lambda a: a.iloc[0] * 100)]
)
def test_outlier_row_is_reported_and_changes_no_cluster(example_directory, name, build_row):
    a, b = (pd.read_csv(example_directory / f"{key}.csv", index_col=0) for key in "ab")
    expected = compare(a, b)
    a.loc[name] = build_row(a)
    result = compare(a, b)
    assert any(name in warning for warning in result.warnings)
    columns = ["cluster", "size", "partners"]
    pd.testing.assert_frame_equal(result.clusters[columns], expected.clusters[columns])
