"""The rule for every inference about an input: the best candidate must win by a clear margin."""

from collections.abc import Callable, Hashable, Mapping

from clusterproof.errors import InputError, format_names

MIN_SCORE_RATIO = 2


def select_best_candidate[Candidate: Hashable](
    scores: Mapping[Candidate, float],
    decision: str,
    option: str,
    format_candidate: Callable[[Candidate], str] = str,
    is_equivalent: Callable[[Candidate, Candidate], bool] = lambda best, candidate: False,
) -> Candidate:
    """Return the candidate whose score is at least `MIN_SCORE_RATIO` times every other score.

    Args:
        scores: The non-negative score of each candidate.
        decision: What is inferred, such as "the count column of a.csv", for the error message.
        option: The option with which the user can select a candidate explicitly.
        format_candidate: Gives a candidate's name in the error message.
        is_equivalent: Whether a candidate gives the same result as the best one, and so does not
            compete with it. Of equivalent candidates with equal scores, the first is returned.

    Raises:
        InputError: No candidate wins by that margin.
    """
    best, *rest = sorted(scores, key=scores.__getitem__, reverse=True)
    close = [c for c in rest if scores[best] < MIN_SCORE_RATIO * scores[c] or not scores[best]]
    if competitors := [candidate for candidate in close if not is_equivalent(best, candidate)]:
        names = format_names(map(format_candidate, [best, *competitors]), 10)
        raise InputError(
            f"cannot determine {decision}: the candidates are {names}. "
            f"Select one with the option {option}"
        )
    return best
