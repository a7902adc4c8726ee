"""Infer how a file encodes its log values, and decode them to log2 values or to counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE, SampleMetrics

type LogBase = Literal["2", "e", "10"]

BASES: dict[LogBase, float] = {"2": 2, "e": math.e, "10": 10}
# Library sizes to which values are commonly scaled before the log, and the relative tolerance.
FIXED_SUMS, SUM_TOLERANCE = (1e4, 1e6), 0.005
# A value is evidence for counts only if its rounding error is below this many reads. At most twice
# this fraction of other values is then as close to an integer.
MAX_COUNT_ERROR = 0.1
MIN_DISTINCT_COUNTS, MAX_INSPECTED_SAMPLES = 15, 8
# The fraction of the values that must equal the minimum for it to be a floor.
MIN_FLOOR_FRACTION = 0.01


@dataclass(frozen=True)
class Encoding:
    """The relation of a file's values to log2 expression or to counts. The default is identity."""

    base: LogBase = "2"
    pseudocount: float | None = None
    """Set if the values are log(count + pseudocount)."""
    is_ct: bool = False
    """Whether the values are qPCR threshold cycles, which fall by 1 when expression doubles."""
    is_zero_missing: bool = False

    def decode_sample(self, values: Float64Array) -> None:
        """Decode one sample, shape (genes,), in place."""
        if self.pseudocount is not None:
            # A classifier that was trained on logs of counts also accepts the counts.
            metrics = SampleMetrics.from_values(values)
            if metrics.noninteger_count and metrics.maximum <= MAX_LOG_VALUE:
                values[:] = (BASES[self.base] ** values - self.pseudocount).clip(min=0)
            return
        if self.is_zero_missing:
            values[values == 0] = np.nan
        if self.is_ct:
            np.negative(values, out=values)
        elif self.base != "2":
            values *= math.log2(BASES[self.base])


def find_floor(samples: Sequence[Float64Array]) -> float | None:
    """Return the log value that stands for no signal, such as 0 in log(x + 1), or None."""
    minimum = min(np.fmin.reduce(values) for values in samples)
    tie_count = sum(np.count_nonzero(values == minimum) for values in samples)
    min_tie_count = max(MIN_FLOOR_FRACTION * len(samples) * len(samples[0]), 3)
    return float(minimum) if minimum == 0 or tie_count >= min_tie_count else None


def detect_log_counts(samples: Sequence[Float64Array], bases: Sequence[LogBase]) -> Encoding | None:
    """Return the encoding under which most values are logs of integers, or None.

    Args:
        samples: Log values, each of shape (genes,).
        bases: The candidate bases.
    """
    inspected = samples[:: math.ceil(len(samples) / MAX_INSPECTED_SAMPLES)]
    floor, values = find_floor(inspected), np.concatenate(inspected)
    # An integer power of 2 or 10 is an integer regardless of the data.
    values = values[(values != np.rint(values)) & (values != floor) & (abs(values) < MAX_LOG_VALUE)]
    if len(values) < MIN_DISTINCT_COUNTS:
        return None
    head = values[:1000]
    decimals = next((n for n in range(1, 6) if abs(head - head.round(n)).max() < 1e-6), 6)
    for base in bases:
        pseudocount = 1.0 if floor is None else max(round(2 * BASES[base] ** floor) / 2, 0.5)
        powers = BASES[base] ** values
        errors = powers * math.log(BASES[base]) * (0.5 * 10.0**-decimals + 1e-6)
        is_precise = errors < MAX_COUNT_ERROR
        counts, errors = powers[is_precise] - pseudocount, errors[is_precise]
        integers = np.rint(counts[(abs(counts - np.rint(counts)) <= errors) & (counts > 0.5)])
        if len(integers) > len(counts) / 2 and len(np.unique(integers)) >= MIN_DISTINCT_COUNTS:
            return Encoding(base, pseudocount)
    return None


def detect_base_from_sums(samples: Sequence[Float64Array]) -> LogBase | None:
    """Return the base under which each sample sums to one of `FIXED_SUMS`, as CPM does, or None."""

    def has_fixed_sum(values: Float64Array, base: float) -> bool:
        powers = base ** values[~np.isnan(values)].clip(max=MAX_LOG_VALUE)
        sums = powers.sum() - np.array([[0], [len(powers)]])  # Without and with a pseudocount of 1.
        return bool((abs(sums / FIXED_SUMS - 1) < SUM_TOLERANCE).any())

    matches = (n for n, base in BASES.items() if all(has_fixed_sum(v, base) for v in samples))
    return next(matches, None)
