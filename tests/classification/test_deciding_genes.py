"""The genes that explain a training and each call, on simulated data."""

import numpy as np
import pandas as pd
import pytest

from clusterproof import classify, train
from clusterproof.classification.deciding_genes import DecidingGenes
from clusterproof.prediction.discriminant import Discriminant
from clusterproof.prediction.predictor import Predictor
from support import simulate_correlated_classes


@pytest.fixture(scope="module")
def cohort():
    return simulate_correlated_classes()


@pytest.fixture(scope="module")
def training(cohort):
    return train(cohort.matrix, cohort.sheet, cohort.sets, values="log", normalization="none")


def test_leading_genes_name_the_class_with_the_higher_mean(cohort, training):
    genes, means = training.leading_genes, cohort.matrix.T.groupby(cohort.sheet.condition).mean()
    assert genes.higher_in.tolist() == means[genes.index].idxmax().tolist()
    assert set(genes.higher_in) == {"control", "treated"}
    assert 0 < genes.share.sum() <= 1
    values = training.leading_values.pivot(columns="sample", values="log2_value")
    expected = cohort.matrix.loc[values.index, values.columns]
    np.testing.assert_allclose(values, expected, atol=1e-4)


def test_deciding_genes_lie_on_the_side_of_the_class_that_they_support(cohort, training):
    result = classify(cohort.matrix, training)
    genes, means = result.deciding_genes, cohort.matrix.T.groupby(cohort.sheet.condition).mean()
    values = cohort.matrix.stack()[list(zip(genes.gene, genes.index, strict=True))].to_numpy()
    np.testing.assert_allclose(genes.log2_value, values, atol=1e-4)
    assert genes.supports.tolist() == (means[genes.gene] - values).abs().idxmin().tolist()
    is_supporting = pd.Series(genes.supports.array == result.calls.best_class[genes.index].array)
    assert (is_supporting.groupby(genes.index).mean() >= 2 / 3).all()
    assert not is_supporting.all()


def test_supporting_genes_are_listed_until_they_outweigh_one_strong_opposing_gene():
    ones = np.ones(30)
    model = Discriminant(np.array([-ones, ones]), ones, 1.0, np.arange(30)[None], ones[None] / 60)
    predictor = Predictor(["a", "b"], 0 * ones, model, ones[:1], ones[:2])
    genes = DecidingGenes.from_sample(predictor, np.append(ones[1:], -14.5), (0, 1))
    assert genes.logs.tolist() == [1] * 15 + [-14.5]
    assert genes.shares[-1] == pytest.approx(-14.5 / (29 + 14.5))
