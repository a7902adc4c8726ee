"""Interpret the name of a measure: the quantity that a table holds, such as counts, TPM or Ct."""

import re
from collections.abc import Sequence

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.names import match_names
from clusterproof.inputs.sources import Scale
from clusterproof.inputs.tabular.column_names import ABUNDANCE_COLUMN, COUNT_COLUMN, MEASURE_SCORES

# Ct, Cq, Crt and their deltas. -ΔCt, 40-Ct and 2^-ΔΔCt are excluded: they increase with expression.
CT_WORD = r"(?<![^\W_])(?:(?:[dΔ∆]|[Dd]elta[ ._]?){0,2})C(?:t|q|rt)(?![^\W_])"
NEGATED_CT = re.compile(r"((^|[ ._(^]|\b\d\d)[-−] ?|neg\w*.?|minus.?|2\^.*)\(?" + CT_WORD, re.I)


def is_ct_name(name: str) -> bool:
    """Return whether the name of a measure, such as `Cq Mean`, denotes qPCR threshold cycles."""
    return bool(re.search(CT_WORD, name, re.IGNORECASE)) and not NEGATED_CT.search(name)


def has_ct_affix(sample_names: Sequence[str]) -> bool:
    """Return whether every sample's column name marks it as Ct, as `liver 1 (Ct)` does.

    `CT` before a number abbreviates control or circadian time, so the mark is a prefix only in the
    spelling `Ct`, and before a word.
    """
    affix = re.compile(rf"(?i:{CT_WORD}([ ._](mean|values?))?)\W*$|^{CT_WORD}[\W_]+\w*[A-Za-z]")
    return all(affix.search(name) and is_ct_name(name) for name in sample_names)


def select_measure(measures: Sequence[str], value_column: str | None, file_name: str) -> str:
    """Return the measure that the option `value_column` names, or else the best by its name."""
    if value_column:
        if matches := match_names([value_column], measures):
            return matches[value_column]
        raise InputError(
            f'{file_name} has no measure "{value_column}" (option value_column); it has '
            f"{format_names(measures, 20)}"
        )
    scores = {
        name: next((score for pattern, score in MEASURE_SCORES if pattern.fullmatch(name)), 1)
        for name in measures
    }
    return select_best_candidate(scores, f"the measure to read from {file_name}", "value_column")


def infer_scale(measure: str) -> Scale | None:
    """Return the scale that the name of a measure implies, if any. `count` implies none."""
    if ABUNDANCE_COLUMN.fullmatch(measure) and not re.search("log|vst|z.?score", measure, re.I):
        return "linear"
    return "counts" if measure != "count" and COUNT_COLUMN.fullmatch(measure) else None
