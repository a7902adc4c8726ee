"""Write the methods of a study or a segregation for a publication, from its result.json."""

from typing import Any

from clusterproof.inputs.names import natural_sort_key

MAX_LISTED_CLASSES = 8
GENE_COMPARISON_TEXT = (
    "To describe the genes, the two classes were compared by moderated t tests (Smyth 2004) of "
    "the normalised values, without covariates, and p-values were adjusted by the "
    "Benjamini–Hochberg method."
)
NORMALIZATION_TEXTS = {
    "counts": "Counts were normalised by DESeq2's size factors and variance-stabilised, blind to "
    "the classes (Love et al. 2014).",
    "linear": "Values were transformed to log2(x + 1).",
    "log": "Values were used on the log scale that they came in.",
}
# By the name of a built-in collection, a template for its entry in `inputs` of result.json.
COLLECTION_TEXTS = {
    "go": "the Gene Ontology (release {release}; Ashburner et al. 2000; Gene Ontology Consortium "
    "2023)",
    "hallmark": "the MSigDB Hallmark collection (release {release}; Liberzon et al. 2015)",
    "reactome": "Reactome, as distributed in MSigDB (release {release}; Gillespie et al. 2022)",
}
CLASSIFIER_TEXT = (
    "Samples were called by a ridge-regularised linear discriminant (Friedman 1989) on the 200 "
    "genes that differ most between each two classes, with probabilities calibrated on held-out "
    "samples (Platt 1999). A call required a probability of at least 0.75, and at most twice the "
    "typical distance to a class."
)


def join_sentences(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def format_paragraph(result: dict[str, Any], *sentences: str | None) -> str:
    """Join the non-empty `sentences` after one that states the software version and the seed."""
    version = result["versions"]["clusterproof"]
    seed = "" if result["seed"] is None else f" (seed {result['seed']})"
    return join_sentences(f"The analysis used clusterproof {version}{seed}.", *sentences)


def get_text(result: dict[str, Any], topic: str, default: str) -> str:
    """Return the text that `upgrade_output` supplied for `topic`, or else `default`."""
    return str(result.get("methods", {}).get(topic, default))


def describe_preprocessing(result: dict[str, Any]) -> str:
    column = result["parameters"]["replicate_of"]
    merging = column and f"Technical replicates were merged by {column}."
    if (subjects := result["decisions"].get("subjects")) and subjects["merged"] and not column:
        items = "Cells" if subjects["single_cells"] else "Samples"
        merging = f"{items} were merged by {subjects['column']} within each class."
    return join_sentences(merging, describe_scale(result["decisions"]))


def describe_scale(decisions: dict[str, Any]) -> str:
    """Describe the decoding, the log transform, the normalization and the missing values."""
    scale, base = decisions["values"], decisions.get("log_base", {}).get("base", "2")
    method, transform = decisions.get("normalisation", {}).get("method"), NORMALIZATION_TEXTS[scale]
    controls = decisions.get("control_genes", [])
    if decisions.get("ct_values"):
        transform = "Ct values were negated."
    elif scale == "log" and base != "2":
        transform = f"Logarithms to base {base} were converted to base 2."
    elif scale == "counts" and method == "none":
        transform = "Counts were variance-stabilised without size factors (Love et al. 2014)."
    return join_sentences(
        "Counts were recovered from their logarithms." * ("logs_of_counts" in decisions),
        "Counts were divided by each sample's relative effective gene lengths (Soneson et al. "
        "2015)." * bool(decisions.get("lengths_corrected")),
        transform,
        "Samples were normalised by their median ratio to the genes' geometric means."
        * (scale != "counts" and method == "median-ratio"),
        f"Size factors came from {len(controls)} control genes." * bool(controls),
        "Each gene was analysed in the samples in which it was measured."
        * ("missing_values" in decisions),
    )


def describe_collections(result: dict[str, Any]) -> str:
    """Name and cite the collections of gene sets, and the source of any orthologues."""
    collections = [
        COLLECTION_TEXTS.get(source["name"], "{name} ({credit})").format_map(source)
        if "release" in source
        else source["name"]
        for source in result["inputs"]
        if source["field"] == "gene_sets"
    ]
    uses_orthologs = any(c.get("through_orthologues") for c in result["decisions"]["collections"])
    return join_sentences(
        f"Gene sets came from {' and '.join(collections)}.",
        "Genes were mapped to their human orthologues with HCOP (Yates et al. 2021), as "
        "distributed in the R package babelgene." * uses_orthologs,
    )


def format_segregation_methods(result: dict[str, Any], gene_tests: str = "") -> str:
    """Describe a segregation. A study inserts the paragraph `gene_tests` before the set tests."""
    has_segregation = result["summary"].get("contrasts") != []
    set_tests = get_text(result, "set_tests", _describe_set_tests(result))
    paragraphs = [
        format_paragraph(result, _describe_samples(result), describe_preprocessing(result)),
        gene_tests or GENE_COMPARISON_TEXT,
        join_sentences(describe_collections(result), set_tests),
        _describe_segregation(result) * has_segregation,
    ]
    return "\n\n".join(filter(None, paragraphs))


def _describe_samples(result: dict[str, Any]) -> str:
    decisions = result["decisions"]
    sizes = {name: size for name, size in decisions["samples_per_class"].items() if name}
    gene_count, sample_count = decisions["genes"]["rows"], sum(sizes.values())
    text = f"The data comprised {gene_count:,} genes in {sample_count:,} samples"
    if len(sizes) > MAX_LISTED_CLASSES:
        return f"{text}, with {len(sizes)} levels of {decisions['by']}."
    counts = "; ".join(f"{name}, n = {sizes[name]}" for name in sorted(sizes, key=natural_sort_key))
    return f"{text} ({decisions['by']}: {counts})."


def _describe_segregation(result: dict[str, Any]) -> str:
    options = result["parameters"]
    blocking = f" within levels of {options['block']}" if options["block"] else ""
    variance = f" with a variance over {options['min_variance']:g}" * bool(options["min_variance"])
    return join_sentences(
        f"Following GSEPD (Stamm et al. 2019), the genes of each set{variance} were "
        f"z-scored{blocking}, the samples of the two classes were clustered by 2-means without "
        "their labels, and the agreement of clusters and classes was scored by the V-measure "
        "(Rosenberg and Hirschberg 2007).",
        f"Exact p-values, from permutations of the labels{blocking}, were adjusted by the "
        f"Benjamini–Hochberg method, and sets with q ≤ {options['max_q']:g} were considered to "
        "segregate the classes.",
        "Every sample was projected onto the axis between the class centroids of each set.",
        get_text(result, "calls", CLASSIFIER_TEXT),
    )


def _describe_set_tests(result: dict[str, Any]) -> str:
    options = result["parameters"]
    rule = (
        "Each set was also compared with the other genes, by its mean change and by its genes' "
        "mean excess over their standard errors in one direction (after Efron and Tibshirani "
        "2007). It had to be extreme against both rotations and random gene sets. Where a whitened "
        "test of all genes was significant, it sufficed that the excess was extreme against random "
        "sets, and that an unadjusted F test of the set's mean passed the threshold divided by "
        "max(3, d − 1), given d ≥ 2 residual degrees of freedom. A set was called significant at"
    )
    covariates = " and ".join(filter(None, [*options["covariates"], options["block"]]))
    model = f", adjusted for {covariates}" * bool(covariates)
    if design := result["decisions"].get("design"):
        model = f" ({design['formula']})"
    return (
        f"For the tests of sets, a linear model{model} was fitted to the log values of each gene. "
        "Each set was tested for any difference by the global test (Goeman et al. 2004), with "
        "p-values from rotations of the residuals (Langsrud 2005). "
        f"{get_text(result, 'set_rule', rule)} a Benjamini–Hochberg q ≤ {options['max_q']:g} "
        "within its collection."
    )


def format_study_methods(result: dict[str, Any]) -> str:
    """Describe a study: its gene-level tests and enrichment, and then its set tests."""
    options, decisions, summary = result["parameters"], result["decisions"], result["summary"]
    model, test, joint_test = "linear model", "moderated t tests (Smyth 2004)", "a moderated F test"
    count_filter, lfc = "", options["lfc"]
    if decisions["values"] == "counts":
        model, joint_test = "negative binomial model", "a likelihood ratio test"
        test = "Wald tests by the method of DESeq2 (Love et al. 2014)"
        count_filter = f" and a mean normalised count of at least {options['min_mean']:g}"
    test = get_text(result, "gene_test", test)
    test += f", against an absolute log2 fold change of {lfc:g}" if lfc else ""
    bias = "gene length" if decisions["enrichment_weighted_by"] == "length" else "mean expression"
    gene_tests = join_sentences(
        f"A {model} ({summary['model'].partition(', ')[2]}) was fitted to each of "
        f"{summary['genes_tested']:,} genes, and differential expression was assessed with {test}.",
        f"Terms with several coefficients were assessed with {joint_test}."
        * any(term["degrees_of_freedom"] > 1 for term in summary.get("terms", [])),
        "Genes were called differential at a Benjamini–Hochberg adjusted p under "
        f"{options['max_padj']:g}{count_filter}.",
        "Shrunken fold changes were estimated with a normal mixture prior (Stephens 2017)."
        * ("design" in decisions),
        "Over-representation of differential genes in each gene set was tested with Wallenius' "
        f"distribution, weighted by {bias} (Young et al. 2010).",
    )
    return format_segregation_methods(result, gene_tests)
