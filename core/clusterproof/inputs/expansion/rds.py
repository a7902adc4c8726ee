"""Limit the compact vectors of an .rds file: R stores `1:n` as three numbers, for any n."""

from functools import partial
from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP

from clusterproof import limits
from clusterproof.inputs.expansion.streams import BYTES_PER_RDS_STRING
from clusterproof.inputs.memory import validate_reading_memory


def build_altrep_constructors(name: str) -> dict[bytes, Any]:
    """Return rdata's ALTREP constructors, with limits on the total length that they expand to."""
    number_count = string_count = 0

    def expand_sequence(key: bytes, state: Any) -> Any:
        nonlocal number_count
        number_count += abs(int(state.value[0]))
        limits.validate_count(limits.MAX_TABLE_ROWS, number_count, "values in sequences", name)
        return DEFAULT_ALTREP_MAP[key](state)

    def expand_strings(state: Any) -> Any:
        nonlocal string_count
        string_count += len(state.value[0].value)
        validate_reading_memory(BYTES_PER_RDS_STRING * string_count, name)
        limits.validate_count(limits.MAX_TABLE_ROWS // 2, string_count, "numbers as text", name)
        return DEFAULT_ALTREP_MAP[b"deferred_string"](state)

    sequences = {
        key: partial(expand_sequence, key) for key in (b"compact_intseq", b"compact_realseq")
    }
    return {**DEFAULT_ALTREP_MAP, **sequences, b"deferred_string": expand_strings}
