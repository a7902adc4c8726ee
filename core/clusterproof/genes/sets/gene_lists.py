"""Parse files that have a gene per line: one signature, or each gene with its terms."""

import re
from collections import Counter
from itertools import islice
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.genes.compound_ids import split_gene_lists
from clusterproof.genes.identifiers import is_gene_id, map_aliases_to_entrez, match_regex
from clusterproof.genes.sets.parsers import STRING_LIST, ParsedSets
from clusterproof.inputs.formats.text import iter_text_lines
from clusterproof.inputs.tabular.column_names import MEMBER_COLUMN
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS

# Accessions of common OBO ontologies, KEGG, Reactome, WikiPathways, InterPro and Pfam.
TERM_ID = (
    r"(?:(?i:GO|HP|MP|PO|DOID|MONDO):\d{7}|(?:ko:|path:)?(?:K|ko|map|hsa|mmu|rno|dre|dme|cel|sce|ath|osa)\d{5}|R-[A-Z]{3}-\d+|WP\d+|IPR\d{6}"
    r"|PF\d{5})"
)
TERM_SEPARATOR = r"[\s,;|/]+"
TERM_LIST = rf"^{TERM_ID}(?:{TERM_SEPARATOR}{TERM_ID})*[,;|]?$"
# A comma is not a separator of names, because many GO terms contain one.
NAME_SEPARATOR = r"\s*(?:///|[;|])\s*"
MAX_HEADER_LINES = 3
GO_ID = re.compile(r"GO:\d{7}", re.IGNORECASE)


def parse_gene_list(text: str, name: str) -> ParsedSets | None:
    """Parse a gene per line as one set, named after the file `name`; None for any other text."""
    if re.search(r"\S *\t+ *\S", text):
        return None
    trimmed = (line.strip().rstrip(",;").strip('"') for line in iter_text_lines(text))
    if len(lines := list(islice(filter(None, trimmed), limits.MAX_GENES + 1))) > limits.MAX_GENES:
        return None
    # In GSEA's GRP and text formats, a description follows the set's name.
    start = 1 if len(lines) > 2 and lines[1].startswith(("#", ">")) else 0
    genes = [line for line in lines[start:] if not line.startswith(("#", ">"))]
    for _ in range(MAX_HEADER_LINES):
        if genes[1:] and _is_header(genes[0], genes[1:200]):
            genes.pop(0)
    if len(genes) < 2 or any(re.search(r"[\s,]", gene) for gene in genes):
        return None
    if len(split_gene_lists(pa.array(genes)).flatten()) > len(genes):
        return None
    return build_single_set(genes, name)


def build_single_set(genes: list[str], file_name: str) -> ParsedSets:
    """Return `genes` as one set, named after the file without its suffixes."""
    set_name = PurePath(re.sub(r"\.(gz|bz2|xz|zst)$", "", file_name)).stem
    members = [gene for gene in genes if gene not in MISSING_GENE_IDS]
    return ParsedSets([set_name], [""], pa.array([members], STRING_LIST))


def parse_gene_to_go(text: str, name: str) -> ParsedSets | None:
    """Parse lines of a gene and its GO IDs, as topGO and WEGO use; None for any other text."""
    members: dict[str, list[str]] = {}
    lines = (line for line in iter_text_lines(text) if line.strip() and not line.startswith("#"))
    for number, line in enumerate(lines):
        gene, *terms = re.findall(r'(?:[^\s,;"]|;(?=\d))+', line) or [""]
        terms = [t for cell in terms for t in cell.split("|") if t and t not in MISSING_GENE_IDS]
        if GO_ID.fullmatch(gene) or not all(map(GO_ID.fullmatch, terms)):
            if members or number >= MAX_HEADER_LINES or GO_ID.search(line):
                return None
            continue  # A title or a header.
        for term in terms:
            members.setdefault(term.upper(), []).append(gene)
    limits.validate_count(limits.MAX_GENE_SETS, len(members), "gene sets", name)
    genes = pa.array(list(members.values()), STRING_LIST)
    return ParsedSets(list(members), [""] * len(members), genes) if members else None


def is_term_column(cells: pa.Array) -> bool:
    """Return whether nearly all nonmissing `cells` are term accessions, or lists of them."""
    cells = cells.filter(pc.invert(pc.is_in(cells, pa.array(MISSING_GENE_IDS))))[:1000]
    return len(cells) > 0 and bool(match_regex(cells, TERM_LIST).mean() > 0.9)


def split_joined_terms(cells: pa.Array, genes: pa.Array) -> pa.ListArray | None:
    """Split each of `cells` into its terms, or return None if each cell is one set's name.

    Accessions are always split. Names are split only if each of `genes` has one row, the number
    of names varies, and some name occurs in different lists.
    """
    if is_term_column(cells):
        terms = pc.split_pattern_regex(cells, TERM_SEPARATOR)
        return terms if len(terms.flatten()) > len(cells) else None
    if len(genes.unique()) < 0.9 * len(genes):
        return None
    distinct_cells = cells.filter(pc.invert(pc.is_in(cells, pa.array(MISSING_GENE_IDS)))).unique()
    lists = pc.split_pattern_regex(distinct_cells, NAME_SEPARATOR).to_pylist()
    counts = Counter(term for terms in lists for term in set(terms) if term)
    if len(set(map(len, lists))) < 2 or max(counts.values(), default=0) < 2:
        return None
    return pc.split_pattern_regex(cells, NAME_SEPARATOR)


def _is_header(line: str, following: list[str]) -> bool:
    """Return whether `line` is a title or a column name, judged by the `following` lines."""
    if line.count(",") > 1:
        return False
    if MEMBER_COLUMN.fullmatch(line) or line in ("x", "V1"):
        return True
    if " " in line:
        return not any(" " in other for other in following[2:])
    cell = pa.array([line])
    is_gene = is_gene_id(cell)[0] or map_aliases_to_entrez(cell)[0] >= 0 or re.search(r"\d", line)
    return not is_gene and bool(is_gene_id(pa.array(following)).mean() > 0.9)
