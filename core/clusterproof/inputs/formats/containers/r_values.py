"""Convert the parts of a parsed R object that are needed: vectors, data frames and matrices.

rdata's converter would convert all of an object, and stores columns in a dict by their names.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObject, RObjectType
from scipy import sparse

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.chunked_matrix import ChunkedMatrix

NUMERIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)
SPARSE_CLASSES = ("dgCMatrix", "dgRMatrix", "dgTMatrix")


@dataclass(frozen=True)
class RValue:
    """An R value. An absent slot or element is NULL, so lookups can be chained."""

    node: RObject | None = None

    @classmethod
    def from_node(cls, node: RObject | None) -> RValue:
        """Wrap `node`, or the symbol or environment that it refers to."""
        return cls(node and (node.referenced_object or node))

    @property
    def type(self) -> RObjectType:
        return self.node.info.type if self.node else RObjectType.NILVALUE

    @property
    def content(self) -> Any:
        return self.node and self.node.value

    @property
    def is_null(self) -> bool:
        """True for NULL, and for the symbol that represents it in a slot."""
        return self.type in (RObjectType.NIL, RObjectType.NILVALUE, RObjectType.SYM)

    @cached_property
    def attributes(self) -> dict[str, RValue]:
        """The attributes, which include the slots of an S4 object."""
        return dict(RValue.from_node(self.node and self.node.attributes)._iter_pairs())

    @property
    def classes(self) -> list[str]:
        return self.get_slot("class").read_names()

    @property
    def elements(self) -> list[tuple[str, RValue]]:
        """The names and values of a list or an environment. Unnamed elements are numbered."""
        if self.type == RObjectType.ENV:
            buckets = [self.content.frame, *(self.content.hash_table.value or [])]
            return [pair for bucket in buckets for pair in RValue(bucket)._iter_pairs()]
        nodes = self.content if self.type == RObjectType.VEC else []
        names = self.get_slot("names").read_names() or map(str, range(1, len(nodes) + 1))
        return list(zip(names, map(RValue.from_node, nodes), strict=True))

    def get_slot(self, *path: str) -> RValue:
        """Return the nested attribute or slot `path`."""
        value = self
        for name in path:
            value = value.attributes.get(name, RValue())
        return value

    def get_element(self, name: str) -> RValue:
        """Return the first element `name` of a list or an environment."""
        return next((value for key, value in self.elements if key == name), RValue())

    def read_names(self) -> list[str]:
        """Return a character vector with "" for NA, or [] for any other type."""
        nodes = self.content if self.type == RObjectType.STR else []
        return [_decode_string(node) or "" for node in nodes]

    def read_dimnames(self) -> tuple[list[str], list[str]]:
        """Return a matrix's row and column names; [] for those that are NULL."""
        dimnames = self.attributes.get("dimnames") or self.get_slot("Dimnames")
        rows, columns = [names.read_names() for _, names in dimnames.elements] or ([], [])
        return rows, columns

    def read_numbers(self) -> Any:
        """Return a numeric or logical vector as an array, which is of floats if it has an NA."""
        if self.type not in NUMERIC_TYPES:
            raise ValueError(f"expected a numeric vector, not {self.type.name}")
        numbers = self.content
        if "integer64" in self.classes:  # bit64 stores integers in the bytes of doubles.
            numbers = np.ma.masked_equal(numbers.view(np.int64), np.iinfo(np.int64).min)
        if np.ma.is_masked(numbers):
            return numbers.astype(float).filled(np.nan)
        return np.asarray(numbers)

    def read_column(self) -> Any:
        """Return a vector or a factor as a column for pandas, or None for any other value."""
        if "Rle" in self.classes:
            lengths = self.get_slot("lengths").read_numbers()
            limits.validate_count(limits.MAX_ITEMS, lengths.sum(), "values", "an Rle column")
            return self.get_slot("values").read_column().repeat(lengths)
        if self.type == RObjectType.STR:
            return pd.array(list(map(_decode_string, self.content)), "string")
        if self.type not in NUMERIC_TYPES:
            return None
        if "factor" in self.classes:
            # addNA() makes NA a level, which is still a missing value.
            level_codes, levels = pd.factorize(self.get_slot("levels").read_column())
            codes = np.append(-1, level_codes)[np.ma.filled(self.content, 0)]
            return pd.Categorical.from_codes(codes, levels)
        numbers = self.read_numbers()
        return pd.array(numbers, "boolean") if self.type == RObjectType.LGL else numbers

    def read_frame(self, row_names: list[str] | None = None) -> pd.DataFrame:
        """Convert a data.frame or an S4 DataFrame, without its list and matrix columns.

        Args:
            row_names: Replaces the frame's row names. NULL then becomes a frame without columns.
        """
        index = self._read_row_names() if row_names is None else pd.Index(row_names, dtype=str)
        elements = self.attributes.get("listData", self).elements
        pairs = [(name, value.read_column()) for name, value in elements]
        pairs = [pair for pair in pairs if pair[1] is not None and len(pair[1]) == len(index)]
        frame = pd.DataFrame(dict(enumerate(column for _, column in pairs)), index)
        return frame.set_axis([name for name, _ in pairs], axis=1)

    def read_array(self) -> Any:
        """Return a base matrix or a dgeMatrix as a 2-D array, without copying numbers."""
        if "dgeMatrix" in self.classes:
            values, shape = self.get_slot("x").read_numbers(), self.get_slot("Dim")
        else:
            is_text = self.type == RObjectType.STR
            values = np.asarray(self.read_column()) if is_text else self.read_numbers()
            shape = self.get_slot("dim")
        return values.reshape(shape.read_numbers(), order="F")

    def read_transposed_matrix(self, name: str) -> ChunkedMatrix:
        """Wrap a genes × samples matrix of the file `name` as samples × genes."""
        matrix_class = next(iter(self.classes), "matrix")
        if matrix_class == "data.frame":
            return ChunkedMatrix.from_array(self.read_frame().to_numpy().T, name)
        if matrix_class not in SPARSE_CLASSES:
            if self.type == RObjectType.S4 and matrix_class != "dgeMatrix":
                raise InputError(
                    f'{name} has a matrix of class "{matrix_class}", whose values may be in '
                    'another file; convert it with as(x, "dgCMatrix") before saving'
                )
            return ChunkedMatrix.from_array(self.read_array().T, name)
        slots = {k: v.read_numbers() for k, v in self.attributes.items() if v.type in NUMERIC_TYPES}
        values, shape = slots["x"], tuple(slots["Dim"][::-1])
        # The CSC arrays of a matrix are the CSR arrays of its transpose.
        if matrix_class == "dgCMatrix":
            return ChunkedMatrix.from_csr(values, slots["i"], slots["p"], shape, name)
        if matrix_class == "dgRMatrix":
            return ChunkedMatrix.from_csc(values, slots["j"], slots["p"], shape, name)
        triplets = sparse.coo_array((values, (slots["j"], slots["i"])), shape)
        return ChunkedMatrix.from_array(triplets, name)

    def _read_row_names(self) -> pd.Index[Any]:
        names = self.attributes.get("row.names") or self.get_slot("rownames")
        if names.type == RObjectType.STR:
            return pd.Index(names.read_names(), dtype=str)
        numbers = self.get_slot("nrows").read_numbers() if names.is_null else names.read_numbers()
        # R stores the row names 1:n as c(NA, -n).
        if not (names.is_null or np.isnan(numbers[:1]).any()):
            return pd.Index([int(number) for number in numbers])
        row_count = abs(int(numbers[-1]))
        limits.validate_count(limits.MAX_TABLE_ROWS, row_count, "rows", "the R data frame")
        return pd.RangeIndex(1, row_count + 1)

    def _iter_pairs(self) -> Iterator[tuple[str, RValue]]:
        """Yield the tags and values of a pairlist."""
        node = self.node
        while node and node.info.type == RObjectType.LIST:
            tag, (head, node) = RValue.from_node(node.tag).content, node.value
            yield (tag and _decode_string(tag)) or "", RValue.from_node(head)


def _decode_string(node: RObject) -> str | None:
    """Decode a string, or return None for NA. An unmarked one is in its writer's encoding."""
    data: bytes | None = node.value
    if data is None:
        return None
    try:
        return data.decode("latin-1" if node.info.gp & CharFlags.LATIN1.value else "utf-8")
    except UnicodeDecodeError:
        return data.decode("windows-1252", "replace")
