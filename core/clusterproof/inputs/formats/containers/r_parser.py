"""Parse R's serialization format with rdata, including the types that rdata does not implement."""

import io
from typing import Any, override

from rdata.parser import RObject, RObjectType
from rdata.parser._parser import BYTECODE_SPECIAL_SET, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from clusterproof.inputs.expansion.rds import build_altrep_constructors

# Type codes from R's serialize.c. They occur in the functions and metadata of saved objects.
RAW_VECTOR, PACKAGE_ENVIRONMENT, BASE_NAMESPACE, UNBOUND_VALUE = 24, 248, 250, 252
ATTRIBUTED_PAIRLIST, ATTRIBUTED_CALL = 239, 240
BYTE_CODE_TYPES = {node_type.value for node_type in BYTECODE_SPECIAL_SET}


class _Parser(ParserXDR):
    """A parser that reads raw vectors and special environments as NULL."""

    @override
    def parse_int(self) -> int:
        # rdata creates a NumPy array for each integer, which dominates the time for strings.
        if len(data := self.file.read(4)) < 4:
            raise EOFError("unexpected end of file")
        return int.from_bytes(data, signed=True)

    @override
    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        if info_int in BYTE_CODE_TYPES:
            # rdata lacks the pairlist with attributes, which has the layout of a call with them.
            info_int = ATTRIBUTED_CALL if info_int == ATTRIBUTED_PAIRLIST else info_int
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        # Any other value is independent of the enclosing byte code, whose state rdata would reuse.
        flags = self.parse_int()
        if flags & 0xFF not in (RAW_VECTOR, PACKAGE_ENVIRONMENT, BASE_NAMESPACE, UNBOUND_VALUE):
            self.file.seek(-4, io.SEEK_CUR)
            return super().parse_R_object(reference_list)
        null = RObject(parse_r_object_info(RObjectType.NILVALUE.value), None, None)
        if flags & 0xFF == RAW_VECTOR:
            self.file.seek(max(self.parse_int(), 0), io.SEEK_CUR)
            if parse_r_object_info(flags).attributes:
                self.parse_R_object(reference_list)
        elif flags & 0xFF == PACKAGE_ENVIRONMENT:
            self.parse_int()  # A placeholder precedes the package's name.
            self._parse_vector_value(reference_list)
            reference_list.append(null)
        return null


def parse_rds(data: bytes, name: str) -> RObject:
    """Parse the decompressed content of the .rds file `name`. No R code is evaluated."""
    constructors = build_altrep_constructors(name)
    # Unlike the memoryview that rdata expects, bytes are not copied by its BytesIO.
    parser = _Parser(data, expand_altrep=True, altrep_constructor_dict=constructors)  # type: ignore[arg-type]
    parser.file.seek(len(b"X\n"))
    return parser.parse_all().object
