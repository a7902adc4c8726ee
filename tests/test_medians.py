import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clusterproof.numerics.medians import compute_row_medians


@given(st.integers(1, 5), st.integers(1, 40), st.integers(0, 2**32))
def test_row_medians_match_numpy_and_do_not_modify_the_input(rows, columns, seed):
    values = np.random.default_rng(seed).normal(size=(rows, columns)).round(1)
    before = values.copy()
    np.testing.assert_array_equal(compute_row_medians(values), np.median(before, axis=1))
    np.testing.assert_array_equal(values, before)
