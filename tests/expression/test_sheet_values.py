import numpy as np
import pandas as pd
import pytest

from clusterproof import InputError, study, train
from clusterproof.expression.quantities import Quantities
from clusterproof.expression.samples import count_baseline_words
from support import assert_same_tables, simulate_experiment

AGES = [63, 41, 90, 55, 72, 90, 38, 67]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["63 years", "1 Year", "7 years old", "40"], [63, 1, 7, 40]),
        (["63y", "age: 41", "90+", ">89", "≥ 90", "90 or older"], [63, 41, 90, 89, 90, 90]),
        (["22.5 kg/m2", "30 kg/m2", "-1e2", ".5", "3."], [22.5, 30, -100, 0.5, 3]),
        (["950", "1,500", "820"], [950, 1500, 820]),
        (["2.5", "1,500", "1,200,000", "1 500"], [2.5, 1500, 1_200_000, 1500]),
        (["1,5", "1,500", "2"], [1.5, 1.5, 2]),
        (["2", "1,125", "3"], [2, np.nan, 3]),
        (["2 years", "3 years", "6 months"], [2, 3, np.nan]),
        (["20-29", "unknown", "", "inf", "1e999", "2020-01-02", "D4"], [np.nan] * 7),
    ],
)
def test_quantities_are_parsed(cells, expected):
    np.testing.assert_array_equal(Quantities.from_cells(cells).numbers, expected)


def run_with_covariate(name, cells, **options):
    experiment = simulate_experiment()
    experiment.sheet[name] = cells
    return experiment.run_segregation(covariates=[name], **options)


@pytest.mark.parametrize(
    "cells", [[f"{age} years" for age in AGES], [str(age).replace("90", "90+") for age in AGES]]
)
def test_ages_with_units_or_bounds_equal_plain_ages(cells):
    assert_same_tables(run_with_covariate("age", cells), run_with_covariate("age", AGES))


@pytest.mark.parametrize("cell", ["6 months", "unknown"])
def test_unreadable_cell_among_measurements_is_named(cell):
    with pytest.raises(InputError, match=f'"age" in samples.*"{cell}"'):
        run_with_covariate("age", [cell, *(f"{age} years" for age in AGES[1:])])


def test_unreadable_cell_is_named_even_if_every_age_is_repeated():
    experiment = simulate_experiment(20, 20)
    experiment.sheet["age"] = ["unknown", *map(str, range(30, 49))] * 2
    with pytest.raises(InputError, match='"unknown"'):
        experiment.run_segregation(covariates=["age"])


@pytest.mark.parametrize("levels", [["6h", "24h", "48h", "72h"], ["0", "10 nM", "1 uM", "5 uM"]])
def test_replicated_levels_with_units_are_categorical(levels):
    decisions = run_with_covariate("x", levels * 2).details["decisions"]
    assert decisions["covariates_read_as"] == {"x": "categories"}


@pytest.mark.parametrize(
    ("baseline", "other"),
    [
        ("NT", "KD"),
        ("shScramble", "shMYC"),
        ("non-tumor", "tumor"),
        ("Non Tumoral", "HCC"),
        ("normoxia", "hypoxia"),
        ("siCtrl", "siCTR9"),
        ("sgNT", "sgNT5E"),
        ("si-NC", "si-TP53"),
        ("NonInfected", "infected"),
        ("wild type", "ConA"),
        ("empty vector", "non-small cell"),
        ("no_treatment", "pre-eclampsia"),
        ("shGFP", "triple negative"),
    ],
)
def test_baseline_is_recognized(baseline, other):
    assert (count_baseline_words(baseline), count_baseline_words(other)) == (1, 0)


def test_categorical_labels_are_neither_merged_nor_dropped():
    experiment = simulate_experiment(4, 4, untested=4)
    experiment.sheet["type"] = pd.Categorical(np.repeat(["mDC", "MDC", "NA", None], 3))
    experiment.sheet["region"] = pd.Categorical(["NA", "EU"] * 6)
    inputs = experiment.matrix, experiment.sheet, experiment.sets
    assert train(*inputs, by="type").summary.classes == {"MDC": 3, "mDC": 3, "NA": 3}
    assert len(study(*inputs, by="type", covariates=["region"]).contrasts) == 3


def test_categorical_class_is_found_in_another_case():
    experiment = simulate_experiment()
    experiment.sheet["condition"] = pd.Categorical(experiment.sheet.condition.str.title())
    assert experiment.run_segregation().summary.test_samples == 4
