"""Build gene sets from a Gene Ontology release (OBO) and an organism's annotations (GAF)."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import networkx
import obonet

from clusterproof.errors import InputError, truncate_text
from clusterproof.inputs.formats.text import read_text
from clusterproof.inputs.sources import File

# Annotations propagate to the parent term along these relations, but not along `regulates`.
INHERITED_RELATIONS = {"is_a", "part_of"}
# Zero-based column indices of the GAF format.
ID_COLUMNS = {"accession": 1, "symbol": 2}
QUALIFIER, TERM, EVIDENCE = 3, 4, 6

IdType = Literal["symbol", "accession"]


@dataclass(frozen=True)
class GoSets:
    release: str
    lines: list[str]
    """One GMT line per term."""
    annotation_count: int
    unknown_term_annotation_count: int


def build_go_sets(
    obo: File, gaf: File, id_type: IdType, sizes: range, excluded_evidence: Collection[str] = ()
) -> GoSets:
    """Build one gene set per term, from the annotations of the term and of its descendants.

    Args:
        obo: The ontology.
        gaf: The annotations. Those with the qualifier NOT are ignored.
        id_type: The GAF column that identifies the genes.
        sizes: Allowed numbers of genes in a set.
        excluded_evidence: Evidence codes to ignore, such as IEA.

    Raises:
        InputError: A file is malformed, or no term has an allowed size.
    """
    ontology = _read_ontology(obo)
    terms = ontology.nodes
    primary_ids = {key: term for term in terms for key in [term, *terms[term].get("alt_id", [])]}
    genes: defaultdict[str, set[str]] = defaultdict(set)
    total_count = unknown_count = 0
    for gene, term in _iter_annotations(gaf, ID_COLUMNS[id_type], excluded_evidence):
        total_count += 1
        if term in primary_ids:
            genes[primary_ids[term]].add(gene)
        else:
            unknown_count += 1

    edges = [(child, parent) for child, parent, key in ontology.edges if key in INHERITED_RELATIONS]
    child_to_parent = networkx.DiGraph(edges)
    if not networkx.is_directed_acyclic_graph(child_to_parent):
        raise InputError(f"{obo.name} has a cycle of is_a and part_of relations; use go-basic.obo")
    for term in networkx.topological_sort(child_to_parent):
        for parent in child_to_parent.successors(term):
            genes[parent] |= genes[term]
    lines = [
        "\t".join([term, " ".join(terms[term]["name"].split()), *sorted(members)]) + "\n"
        for term, members in sorted(genes.items())
        if len(members) in sizes and "name" in terms[term]
    ]
    if not lines:
        raise InputError(
            f"no term of {obo.name} has {sizes.start} to {sizes.stop - 1} genes of {gaf.name}; "
            f"{unknown_count:,} of the {total_count:,} annotations refer to unknown terms"
        )
    release = ontology.graph.get("data-version", "not stated")
    return GoSets(release, lines, total_count, unknown_count)


def _read_ontology(obo: File) -> Any:
    text = read_text(obo)
    if "[Term]" not in text:
        raise InputError(f"{obo.name} is not an OBO file: it has no [Term] stanza")
    try:
        return obonet.read_obo(io.StringIO(text, newline=None))
    except (ValueError, KeyError) as error:
        raise InputError(f"{obo.name} is not a valid OBO file: {error}") from None


def _iter_annotations(
    gaf: File, id_column: int, excluded_evidence: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield the gene and the term of each annotation that is not negated or excluded."""
    for line_number, line in enumerate(io.StringIO(read_text(gaf), newline=None), 1):
        if line.startswith("!") or line.isspace():
            continue
        fields = [field.strip() for field in line.split("\t", EVIDENCE + 1)]
        if len(fields) <= EVIDENCE + 1:
            excerpt = truncate_text(line.strip())
            raise InputError(f'{gaf.name}, line {line_number}, is not GAF: "{excerpt}"')
        is_negated = "NOT" in fields[QUALIFIER].upper().split("|")
        if fields[id_column] and not is_negated and fields[EVIDENCE] not in excluded_evidence:
            yield fields[id_column], fields[TERM]
