"""The methods of a training and of a classification, each from its parsed result.json."""

from typing import Any

from clusterproof.report.text.methods import (
    CLASSIFIER_TEXT,
    describe_preprocessing,
    describe_scale,
    format_paragraph,
)

REGRESSOR_TEXT = (
    "Values were predicted by ridge regression (Hoerl and Kennard 1970) on the 4,000 genes most "
    "associated with the trait, with the penalty chosen by cross-validation. The 90% interval is "
    "the held-out root mean square error times a t quantile. No value was given for a sample at "
    "over twice the median distance from the training samples."
)


def format_training_methods(result: dict[str, Any]) -> str:
    """Describe a training and its cross-validation."""
    summary, subjects = result["summary"], result["decisions"].get("subjects") or {}
    block = result["parameters"]["block"] or (not subjects.get("merged") and subjects.get("column"))
    trait = summary.get("trait")
    sizes = ", ".join(f"{name}, n = {size}" for name, size in summary["classes"].items())
    cohort = (
        f"{trait['samples']:,} samples" if trait else f"{len(summary['classes'])} classes ({sizes})"
    )
    return format_paragraph(
        result,
        describe_preprocessing(result),
        f"A predictor of {result['decisions']['by']} was trained on {cohort} and "
        f"{summary['genes']:,} genes.",
        REGRESSOR_TEXT if trait else CLASSIFIER_TEXT,
        f"Performance was estimated by {summary['folds']}-fold cross-validation"
        + f", with each level of {block} within one fold" * bool(block)
        + "; the genes were selected anew in each fold.",
        "Accuracy is the mean over the classes, with a 95% score interval (Wilson 1927)."
        * (not trait),
    )


def format_classification_methods(result: dict[str, Any]) -> str:
    """Describe a classification, and identify its classifier by checksum."""
    classifier = result["summary"]["classifier"]
    return format_paragraph(
        result,
        describe_scale(result["decisions"]),
        "Each sample was processed independently, with all parameters fixed at training "
        f"(classifier with SHA-256 {classifier['sha256']}).",
        REGRESSOR_TEXT if "trait" in classifier else CLASSIFIER_TEXT,
        "A gene's contribution is its weight times the sample's difference from the midpoint of "
        "the two nearest classes." * ("deciding_genes.csv" in result["artifacts"]),
        "Alpha, beta and gamma follow GSEPD (Stamm et al. 2019).",
    )
