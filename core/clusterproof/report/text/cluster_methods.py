"""The methods of a comparison, a calibration and an assessment, from their parsed result.json."""

from typing import Any

from clusterproof.report.text.methods import format_paragraph, get_text, join_sentences

ALGORITHM_NAMES = {
    "graph": "the Leiden algorithm (Traag et al. 2019) on a graph of 15 nearest neighbours",
    "ward": "Ward's method (Ward 1963)",
    "kmeans": "k-means",
    "gaussian_mixture": "a Gaussian mixture",
    "hdbscan": "HDBSCAN",
}
MARKER_TEXT = (
    "In each dataset, 30 marker genes were selected for each cluster by pairwise comparison with "
    "the other clusters. The similarity of two clusters, from 0 to 1, decreases with the fraction "
    "of each one's markers that the other lacks, and with the gap between their correlation over "
    "all markers and the highest that either attains."
)
SCALE_NAMES = {
    "counts": "counts",
    "linear": "linear values",
    "ln": "natural logs",
    "log2": "logs to base 2",
    "log10": "logs to base 10",
}


def _describe_algorithm(result: dict[str, Any], algorithm: str) -> str:
    return get_text(result, algorithm, ALGORITHM_NAMES[algorithm])


def format_comparison_methods(result: dict[str, Any]) -> str:
    """Describe a comparison of two datasets, in the order in which its stages ran."""
    options, decisions, summary = result["parameters"], result["decisions"], result["summary"]
    algorithms = decisions["algorithms"]
    features = f" on {decisions['components']} principal components of its variable genes"
    clustering = [
        f"{dataset.upper()} was clustered{features * ('scale' in decisions)} "
        f"by {_describe_algorithm(result, algorithms[dataset])}"
        + (f", at resolution {options['resolution']:g}." if algorithms[dataset] == "graph" else ".")
        for dataset in decisions["clustered"]
    ]
    coclustering = (
        f"The union was cut into {summary['joint_clusters']} clusters by "
        f"{_describe_algorithm(result, algorithms['union'])}, from which each pair's co-clustering "
        "score was computed (Gardner 2017)."
    )
    matching = join_sentences(_describe_matching(options, summary), _describe_overlap(summary))
    stages = [coclustering, matching] if summary["rule"] == "score" else [matching, coclustering]
    return format_paragraph(result, _describe_features(decisions, summary), *clustering, *stages)


def _describe_matching(options: dict[str, Any], summary: dict[str, Any]) -> str:
    correction = summary["batch_correction"]
    if summary["rule"] == "score":
        return f"Pairs with a score of at least {options['threshold']:g} were matched."
    if summary["rule"] == "distance":
        return join_sentences(
            correction
            and f"A batch shift was fitted on {len(correction['anchors'])} pairs and removed.",
            "Clusters, or mixtures of them, were matched where the similarity of their centroids, "
            "relative to the distances between the clusters of one table, was at least "
            f"{options['min_similarity']:g}.",
        )
    batch_text = "The part of their difference that other pairs shared was attributed to the batch."
    return join_sentences(
        MARKER_TEXT,
        correction and batch_text,
        "Reciprocally nearest clusters, with any remaining clusters whose markers they expressed, "
        f"were matched at a similarity of at least {options['min_similarity']:g}.",
    )


def _describe_overlap(summary: dict[str, Any]) -> str:
    return (
        "Where two datasets had the same items, the similarity of their clusters was instead the "
        "overlap coefficient: their common items, as a fraction of the smaller cluster."
    ) * bool(summary.get("shared_items"))


def _describe_features(decisions: dict[str, Any], summary: dict[str, Any]) -> str:
    reduction = f"reduced to {decisions['components']} joint principal components"
    if "scale" in decisions:
        a, b = (SCALE_NAMES[decisions["scale"][dataset]] for dataset in "ab")
        return join_sentences(
            f"A's values were taken as {a} and B's as {b}. Each cell was scaled to a total of "
            f"10,000, and the datasets were joined on {summary['features']:,} shared genes.",
            f"They showed little batch effect, so the logs of their marker genes were {reduction}."
            * (summary["rule"] == "distance"),
        )
    transforms = [decisions["transforms"][dataset] for dataset in "ab"]
    a, b = (", then ".join(t for t in names if t != "none") or "none" for names in transforms)
    return join_sentences(
        f"The tables were joined on {summary['features']:,} shared features "
        f"(transform: {a if a == b else f'{a} for A, and {b} for B'}).",
        decisions["components"] and f"These were {reduction}.",
    )


def format_atlas_methods(result: dict[str, Any]) -> str:
    """Describe a comparison of many datasets: pairwise matching, and then harmonization."""
    options, datasets = result["parameters"], result["decisions"]["datasets"]
    uses_markers = result["summary"]["rule"] == "markers"
    algorithm = options["algorithm"] or ("graph" if uses_markers else "ward")
    distance_text = "Clusters were compared by the distance of their centroids."
    return format_paragraph(
        result,
        "Each dataset's scale was recognised on its own, and each cell scaled to a total of 10,000."
        * uses_markers,
        f"Datasets without labels were each clustered by {_describe_algorithm(result, algorithm)}."
        * any(decisions["clustered"] for decisions in datasets.values()),
        MARKER_TEXT if uses_markers else distance_text,
        f"The clusters of every pair of the {len(datasets)} datasets were matched on the features "
        f"that the two share, at a similarity of at least {options['min_similarity']:g}.",
        _describe_overlap(result["summary"]),
        "Matches were joined into groups by average linkage, as far as the datasets' votes were in "
        "favour, and a cluster that held several groups was placed above them.",
    )


def format_calibration_methods(result: dict[str, Any]) -> str:
    """Describe the simulations of a calibration."""
    template = (
        "For each covariance, {repeats} data sets were drawn from {clusters} normal distributions "
        "of {points} points in {dimensions} dimensions, with means {distance:g} apart, and "
        "clustered by Ward's method (Ward 1963). {unshared} clusters went to each of two tables "
        "and the rest were split between them. The tables were clustered again and compared by "
        "their co-clustering score (Gardner 2017)."
    )
    return format_paragraph(result, template.format_map(result["parameters"]))


def format_assessment_methods(result: dict[str, Any]) -> str:
    """Describe the embedding, the test of each pair, the merging and the markers."""
    decisions, summary, options = result["decisions"], result["summary"], result["parameters"]
    is_expression = "scale" in decisions
    resolutions = ", ".join(f"{value:g}" for value in options["resolutions"])
    return format_paragraph(
        result,
        f"The {summary['items']:,} items were embedded, without their labels, on up to 30 "
        f"principal components{' of the 2,000 most variable genes' * is_expression}.",
        f"They were clustered by the Leiden algorithm (Traag et al. 2019), at resolutions of "
        f"{resolutions}." * decisions["clustered"],
        "Each pair of neighbouring clusters was projected on a regularized discriminant axis "
        "(Friedman 1989), cross-fitted in ten folds, and the null hypothesis of a unimodal density "
        "was tested from the spacings of the scores. Pairs with p > 0.05 were merged in the order "
        "of their Ward cost (Ward 1963), and each union was tested again.",
        "A small or diffuse cluster was also retained if a gene differed 20-fold, and splits that "
        "sequencing depth explained were merged." * is_expression,
        "Splits that recurred in parallel in other cell types were merged."
        * (decisions["single_cells"] and options["merge_shifts"]),
        f"Of {summary['resolution_count']} resolutions, the one with the most distinct clusters, "
        "less its unsupported splits, was selected." * (summary["resolution_count"] > 1),
        "Markers are reported without p-values, because the clusters were derived from them.",
    )
