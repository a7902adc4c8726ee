"""Normalize, sort and match names that differ in case, punctuation or file suffix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import format_names
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Int64Array

PREFILTER_THRESHOLD = 500
FILE_SUFFIXES = re.compile(
    r"([._-]?aligned(\.sortedbycoord)?\.out|[._-]?readspergene\.out"
    r"|[._-](sorted|markdup|dedup|htseq|(feature)?counts?|quant|salmon|kallisto|rsem|abundance)"
    r"|\.(genes|isoforms|results|sf|out|bam|sam|cram|txt|tsv|tab|csv|gz|cel|f(ast)?q))+$"
)
# Matches case-folded genotypes such as Aa, AaBb and Dl/dl, in which case distinguishes alleles.
GENOTYPE = re.compile(r"(?:(\w)\1[ ;_-]?|(\w+)/\2[ ;_-]?)+")


def fold_name(name: str) -> str:
    """Apply NFKC normalization and case folding, and strip trailing periods."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def unify_spellings(
    names: list[str],
    preferred: Sequence[str],
    noun: str,
    diagnostics: Diagnostics,
    frequencies: Sequence[int] = (),
) -> list[str]:
    """Map names that are equal under `fold_name` to one spelling, and warn of each merge.

    Case is significant in genotypes, and where two `preferred` names differ only in case.

    Args:
        preferred: Spellings that take precedence. Otherwise the most frequent spelling is used.
        noun: What the names denote, such as "class", for the warning.
        frequencies: The count of each name, if `names` is already deduplicated.

    Returns:
        The unified spelling of each element of `names`.
    """
    counts = Counter(dict(zip(names, frequencies, strict=True))) if frequencies else Counter(names)
    preferred_counts = Counter(map(fold_name, set(preferred)))

    def compute_key(name: str) -> str:
        folded = fold_name(name)
        is_case_sensitive = preferred_counts[folded] > 1 or GENOTYPE.fullmatch(folded)
        return unicodedata.normalize("NFKC", name).rstrip(".") if is_case_sensitive else folded

    ranked = sorted(counts, key=lambda name: (counts[name], name))
    spellings = {compute_key(name): name for name in [*ranked, *preferred]}
    mapping = {name: spellings[compute_key(name)] for name in counts}
    variant_counts = Counter(map(fold_name, set(mapping.values())))
    ambiguous = {key for key, n in variant_counts.items() if n > max(preferred_counts[key], 1)}
    warn = diagnostics.warnings.append
    if unmerged := sorted({name for name in mapping.values() if fold_name(name) in ambiguous}):
        warn(f"{format_names(unmerged)} differ only in case, but were kept apart.")
    for spelling, variant_count in Counter(mapping.values()).items():
        if variant_count > 1:
            variants = sorted(name for name in mapping if mapping[name] == spelling)
            warn(f'{format_names(variants)} were all read as {noun} "{spelling}".')
    return [mapping[name] for name in names]


def natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that compares runs of digits numerically: Int2 precedes Int10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [*(int(part) if index % 2 else part for index, part in enumerate(parts)), -1, name]


def find_indices(ids: pa.Array, targets: pa.Array) -> Int64Array:
    """Return the index of each ID's first occurrence in `targets`, or -1 if it is absent."""
    return np.array(pc.index_in(ids, targets).fill_null(-1), np.int64)


def match_names(names: Iterable[str], targets: Iterable[str]) -> dict[str, str]:
    """Map `names` to `targets` one-to-one, omitting ambiguous and unmatched names.

    Three passes compare the exact names, the names without case and punctuation, and the names
    also without directory and file suffix.
    """
    left, right = list(dict.fromkeys(names)), list(dict.fromkeys(targets))
    matches = {name: name for name in set(left).intersection(right)}
    for normalize in (normalize_name, normalize_file_name):
        matched_targets = set(matches.values())
        left = [name for name in left if name not in matches]
        right = [name for name in right if name not in matched_targets]
        left_keys, right_keys = list(map(normalize, left)), list(map(normalize, right))
        counts, by_key = Counter(left_keys + right_keys), dict(zip(right_keys, right, strict=True))
        for name, key in zip(left, left_keys, strict=True):
            is_unique = key and counts[key] == 2 and key in by_key
            if is_unique and not _has_sign_conflict(name, by_key[key]):
                matches[name] = by_key[key]
    return matches


def match_remaining_names(names: pa.Array, targets: pa.Array, indices: Int64Array) -> Int64Array:
    """Apply `match_names` to the names and targets that are still unmatched.

    Args:
        indices: The index in `targets` of each name, or -1 if unmatched. It is not modified.

    Returns:
        `indices` with the new matches filled in.
    """
    is_unmatched = np.ones(len(targets), np.bool_)
    is_unmatched[indices[indices >= 0]] = False
    left, right = np.flatnonzero(indices < 0), np.flatnonzero(is_unmatched)
    if not len(left) or not len(right):
        return indices
    if len(left) + len(right) > PREFILTER_THRESHOLD:
        # `match_names` is too slow for a whole genome, so prefilter the candidates in Arrow.
        keys = _compute_coarse_keys(names.take(left)), _compute_coarse_keys(targets.take(right))
        left, right = left[find_indices(*keys) >= 0], right[find_indices(*keys[::-1]) >= 0]
    name_indices = dict(zip(names.take(left).to_pylist(), left, strict=True))
    target_indices = dict(zip(targets.take(right).to_pylist(), right, strict=True))
    indices = indices.copy()
    for name, target in match_names(name_indices, target_indices).items():
        indices[name_indices[name]] = target_indices[target]
    return indices


def _compute_coarse_keys(names: pa.Array) -> pa.Array:
    """Remove case, and what R's make.names changes: punctuation and a leading X."""
    names = pc.ascii_ltrim(pc.ascii_upper(names), "X")
    for separator in "-._ ":
        names = pc.replace_substring(names, separator, "")
    return names


def _has_sign_conflict(left: str, right: str) -> bool:
    """Detect names such as CD4+ and CD4-, which differ only in punctuation but are distinct."""
    signs = [re.findall("[+-]", name) for name in (left, right)]
    return all(signs) and signs[0].count("+") != signs[1].count("+")


@lru_cache(2**16)
def normalize_name(name: str) -> str:
    """Remove case, punctuation and R's X prefix. Numbers stay delimited, so 1-12 is not 11-2."""
    words = re.findall(r"\d+|[^\W\d_]+", fold_name(name))
    if len(words) > 1 and words[0] == "x" and words[1].isdigit():
        words = words[1:]
    return "".join(f"({word})" if word.isdigit() else word for word in words)


@lru_cache(2**16)
def normalize_file_name(name: str) -> str:
    return normalize_name(FILE_SUFFIXES.sub("", re.split(r"[/\\]", fold_name(name))[-1]))


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Make `names` unique by numbering repeated occurrences: `name`, `name (2)`."""
    reserved, unique_names = set(names), []
    counts: Counter[str] = Counter()
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in reserved:
            counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names
