"""Match a sample sheet's names to column names that add affixes or leading zeros."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

from clusterproof.inputs.candidates import MIN_SCORE_RATIO
from clusterproof.inputs.names import match_names, normalize_file_name, normalize_name
from clusterproof.inputs.tabular.table import Table

WORD = re.compile(r"[^ ._/\\:,|()\[\]-]+")
# What varies between the samples' affixes: running numbers, accessions and index sequences.
VARIABLE_PART = re.compile(r"\d+|[ACGT]{6,}")
# The zeros of 0.05 are significant.
LEADING_ZEROS = re.compile(r"(?<!\d)(?<!\d[.,])0+(?=\d)")
MAX_NAME_LENGTH = 300
# Rarer matches are coincidences, as between the batches A and B and the genes HLA-A and HLA-B.
MAX_COLUMNS_PER_MATCH = 200


def match_sample_names(names: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """Match as `match_names` does, and then without leading zeros.

    If nothing matches, the largest group of `group_by_affixes` is used, unless there are several.
    """
    names = list(names)
    if matches := _match_unpadded(names, columns):
        return matches
    groups = group_by_affixes(names, columns)
    return groups[0][1] if len(groups) == 1 else {}


def count_matches(sheet: Table, names: Sequence[str]) -> int:
    """Count the `names` that match the best column of `sheet`."""
    return max(len(match_sample_names(cells, names)) for cells in list_sheet_columns(sheet))


def list_sheet_columns(sheet: Table) -> list[list[str]]:
    """List the non-empty cells of each column of `sheet`."""
    return [list(filter(None, sheet.read_strings(i).to_pylist())) for i in sheet.column_indices]


def group_by_affixes(
    names: Iterable[str], columns: Sequence[str]
) -> list[tuple[str, dict[str, str]]]:
    """Group the `columns` that contain one of `names` by the text around that name.

    For example, `[1] a.raw` and `[2] b.raw` form a group, and `LFQ a` and `LFQ b` another.

    Returns:
        The groups with over half as many matches as the largest. Each has the words that its
        affixes share, and its map from names to columns.
    """
    names = [name for name in dict.fromkeys(names) if not name.isdecimal()]  # Not row numbers.
    if len(names) < (min_count := max(2, len(columns) / MAX_COLUMNS_PER_MATCH)):
        return []
    keys = {
        normalize(_strip_zeros(n))
        for n in names
        for normalize in (normalize_name, normalize_file_name)
    }
    prefixes = {prefix for key in keys for prefix in accumulate(key[:MAX_NAME_LENGTH])}
    spans: dict[tuple[str, str], list[tuple[str, int, int]]] = {}
    for column in columns:
        words = list(WORD.finditer(column[:MAX_NAME_LENGTH]))
        for index, first in enumerate(words):
            for last in words[index:]:
                start, end = first.start(), last.end()
                if (key := normalize_name(_strip_zeros(column[start:end]))) not in prefixes:
                    break
                if key in keys:
                    template = _mask_affix(column[:start]), _mask_affix(column[end:])
                    spans.setdefault(template, []).append((column, start, end))
    groups = [_match_group(names, group) for group in spans.values() if len(group) > 1]
    max_count = max((len(matches) for _, matches in groups), default=0)
    if max_count < min_count:
        return []
    return [group for group in groups if MIN_SCORE_RATIO * len(group[1]) > max_count]


def _match_group(names: list[str], spans: list[tuple[str, int, int]]) -> tuple[str, dict[str, str]]:
    """Match `names` to the stems that occur once, given each column with its stem's bounds."""
    stems = [column[start:end] for column, start, end in spans]
    counts = Counter(stems)
    column_by_stem = {s: span[0] for s, span in zip(stems, spans, strict=True) if counts[s] == 1}
    matches = _match_unpadded(names, list(column_by_stem))
    affixes = [WORD.findall(f"{column[:start]} {column[end:]}") for column, start, end in spans]
    label = " ".join(word for word in affixes[0] if all(word in words for words in affixes))
    return label, {name: column_by_stem[stem] for name, stem in matches.items()}


def _match_unpadded(names: list[str], columns: Sequence[str]) -> dict[str, str]:
    matches = match_names(names, columns)
    left, right = map(
        _index_by_unpadded_name, (set(names) - set(matches), set(columns) - set(matches.values()))
    )
    if all(key == name for index in (left, right) for key, name in index.items()):
        return matches
    return matches | {
        left[name]: right[column] for name, column in match_names(left, right).items()
    }


def _index_by_unpadded_name(names: set[str]) -> dict[str, str]:
    keys = {name: _strip_zeros(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}


@lru_cache(2**16)
def _strip_zeros(name: str) -> str:
    return LEADING_ZEROS.sub("", name)


def _mask_affix(affix: str) -> str:
    return " ".join(WORD.findall(VARIABLE_PART.sub("0", affix))).casefold()
