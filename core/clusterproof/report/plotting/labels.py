"""Shorten a list of names while keeping distinct names distinct."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from clusterproof.errors import sanitize_text

ELLIPSIS = "…"
MAX_LABEL_LENGTH = 48


def format_label(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Fit `text` on one line. The middle is elided, because names often differ only at the end."""
    text = sanitize_text(text)
    return text if len(text) <= max_length else f"{text[: max_length - 12]}…{text[-11:]}"


def format_distinct_labels(names: Sequence[str], max_length: int) -> list[str]:
    """Return one label per name, such that different names get different labels.

    If any name exceeds `max_length`, the parts common to all names are elided: `…S1…`, `…S2…`.
    Labels that still collide are numbered, and may then exceed `max_length`.
    """
    texts = [sanitize_text(name) for name in names]
    for elide in (_elide_common_words, _elide_common_affixes):
        if len(set(texts)) > 1 and max(map(len, texts)) > max_length:
            texts = elide(texts)
    labels = [format_label(text, max_length) for text in texts]
    indices_by_label = defaultdict(list)
    for index, label in enumerate(labels):
        indices_by_label[label].append(index)
    for indices in indices_by_label.values():
        group = [texts[index] for index in indices]
        if len(set(group)) > 1:
            if len(group) == len(texts):
                return _append_numbers(labels)
            # The names of a colliding group may have more in common than all names do.
            group_labels = format_distinct_labels(group, max_length)
            for index, label in zip(indices, group_labels, strict=True):
                labels[index] = label
    return _append_numbers(labels) if len(set(labels)) < len(set(names)) else labels


def _elide_common_words(texts: list[str]) -> list[str]:
    tokenized = [re.findall(r"[^\W_]+[\W_]*|[\W_]+", text) for text in texts]
    common = set(tokenized[0]).intersection(*tokenized)
    elided = ["".join(ELLIPSIS if w in common else w for w in words) for words in tokenized]
    elided = [re.sub(rf"[_ .-]?{ELLIPSIS}+", ELLIPSIS, text) for text in elided]
    return elided if len(set(elided)) == len(set(texts)) else texts


def _elide_common_affixes(texts: list[str]) -> list[str]:
    prefix = len(commonprefix(texts))  # noqa: RUF071
    suffix = len(commonprefix([text[prefix:][::-1] for text in texts]))  # noqa: RUF071
    prefix, suffix = (length if length > len(ELLIPSIS) else 0 for length in (prefix, suffix))
    infixes = [text[prefix : len(text) - suffix] for text in texts]
    return [ELLIPSIS * (prefix > 0) + infix + ELLIPSIS * (suffix > 0) for infix in infixes]


def _append_numbers(labels: list[str]) -> list[str]:
    return [f"{label} ({number})" for number, label in enumerate(labels, 1)]
