"""Report confounded columns, factors that the model lacks, and unexplained components."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from clusterproof.inputs.tabular.column_names import separate_camel_case, split_words
from clusterproof.jobs.findings import Finding, Severity
from clusterproof.quality.associations import (
    Association,
    ColumnAssociations,
    Components,
    build_model_terms,
)
from clusterproof.quality.cohort import Design, SheetColumn

MAX_P_VALUE = 0.01
# Adjusted R² with the class, with the residuals, and with a component.
MIN_CLASS_FRACTION, MIN_RESIDUAL_FRACTION, MIN_COMPONENT_FRACTION = 0.3, 0.1, 0.3
# At this R², a column's effect and the class's cannot be estimated separately.
CONFOUNDED_FRACTION = 0.95
# A strong component has this fraction of the variance, and this ratio to the later ones' mean.
MIN_VARIANCE_FRACTION, MIN_VARIANCE_RATIO = 0.2, 3
MAX_FINDINGS_PER_CODE = 5
# A column with one of these words usually describes the classes, and is not a nuisance factor.
CLASS_WORD = re.compile(
    "(sub)?(class|group|type)|condition|treatment|treated|infection|stimul(us|ation)|drug|dose|agent"
    "|genotype|phenotype|disease|diagnosis|outcome|response|status|state|stage|grade|time(point)?"
    "|label|title|description|characteristics|source|colou?r",
    re.IGNORECASE,
)
TECHNICAL_WORD = re.compile(
    "batch|library|lib|seq(uencing)?|reads?|run|prep|extraction|processing|storage|platform|kit",
    re.IGNORECASE,
)


def iter_design_findings(
    measurements: list[ColumnAssociations], design: Design
) -> Iterator[Finding]:
    """Yield the columns that are confounded with the class, then those that the model lacks."""
    candidates = [each for each in measurements if not each.column.is_in_model]
    confounded = list(filter(None, (_check_confounding(each, design) for each in candidates)))
    confounded.sort(key=lambda finding: finding.severity != "critical")
    yield from confounded[:MAX_FINDINGS_PER_CODE]
    reported = {finding.column for finding in confounded}
    factors = [
        (each.with_residuals, each.column)
        for each in candidates
        if each.with_residuals and each.column.name not in reported
        if _is_significant(each.with_residuals, MIN_RESIDUAL_FRACTION)
    ]
    factors.sort(key=lambda factor: -factor[0].adjusted_r_squared)
    for association, column in factors[:MAX_FINDINGS_PER_CODE]:
        message = f'"{column.name}" explains {association.r_squared:.0%} of the variance'
        if design.classes:
            remedy = _describe_remedy(column, design.classes, design)
            message += f" that the model leaves. {remedy}"
        yield Finding(
            code="unmodeled_factor",
            severity="warning" if design.classes else "info",
            message=message if design.classes else f"{message}.",
            column=column.name,
        )


def iter_component_findings(
    components: Components, measurements: list[ColumnAssociations], design: Design
) -> Iterator[Finding]:
    """Yield each strong component that neither the model nor any column explains."""
    by_model = components.measure_associations(build_model_terms(design))
    remainders = components.total_variance - np.cumsum(components.variances)
    for index, variance in enumerate(components.variances[: len(design.names) - 3]):
        fraction = variance / components.total_variance
        later_mean = remainders[index] / (len(design.names) - 2 - index)
        associations = [by_model[index], *(each.with_components[index] for each in measurements)]
        if (
            fraction < MIN_VARIANCE_FRACTION
            or variance < MIN_VARIANCE_RATIO * later_mean
            or max(each.adjusted_r_squared for each in associations) >= MIN_COMPONENT_FRACTION
        ):
            continue
        scores = components.vectors[:, index]
        yield Finding(
            code="unexplained_component",
            severity="warning" if design.classes else "info",
            message=f"Principal component {index + 1} has {fraction:.0%} of the variance and "
            "follows no column of the sample sheet, which may lack a batch or another factor.",
            samples=design.select_names(scores > (scores.min() + scores.max()) / 2),
        )


def _is_significant(association: Association, min_fraction: float) -> bool:
    return association.adjusted_r_squared >= min_fraction and association.p_value <= MAX_P_VALUE


def _check_confounding(measurement: ColumnAssociations, design: Design) -> Finding | None:
    column, association, classes = measurement.column, measurement.with_class, design.classes
    if not (association and classes):
        return None
    is_complete = association.adjusted_r_squared >= CONFOUNDED_FRACTION
    if not (is_complete or _is_significant(association, MIN_CLASS_FRACTION)):
        return None
    residuals, severity = measurement.with_residuals, _select_severity(column, classes)
    # A column that is nested in one factor, as patients are in a treatment, spans several classes.
    if is_complete and design.is_factorial and max(_count_classes_per_level(column, classes)) > 1:
        message = (
            f'"{column.name}" is confounded with a factor of "{classes.name}". That affects '
            "comparisons between its levels, but not those within them."
        )
        severity = "warning" if severity == "critical" else "info"
        return Finding(code="confounded", severity=severity, message=message, column=column.name)
    if is_complete:
        message = (
            f'"{column.name}" is confounded with the class "{classes.name}", so a difference '
            "between the classes may be due to either, and no model can separate them."
        )
        return Finding(code="confounded", severity=severity, message=message, column=column.name)
    message = (
        f'"{column.name}" is partly confounded with the class "{classes.name}" '
        f"(R² = {association.r_squared:.2f})"
    )
    # A column that does not affect expression within the classes is unlikely to bias them.
    if residuals and residuals.p_value <= MAX_P_VALUE:
        message += f", and explains {residuals.r_squared:.0%} of the variance that the model leaves"
    elif severity == "critical":
        severity = "warning"
    message += f". {_describe_remedy(column, classes, design)}"
    return Finding(code="partly_confounded", severity=severity, message=message, column=column.name)


def _select_severity(column: SheetColumn, classes: SheetColumn) -> Severity:
    """Distinguish a nuisance factor from a column that only restates or subdivides the classes."""
    words = split_words(separate_camel_case(column.name))
    if any(map(TECHNICAL_WORD.fullmatch, words)):
        return "critical"
    pairs = set(zip(column.labels, classes.labels, strict=True))
    if column.numbers is None and all(len(b) > 1 and b.lower() in a.lower() for a, b in pairs):
        return "info"
    return "warning" if any(map(CLASS_WORD.fullmatch, words)) else "critical"


def _describe_remedy(column: SheetColumn, classes: SheetColumn, design: Design) -> str:
    """Name the option that adds `column` to the model."""
    if design.has_formula:
        return "Add it to the option design."
    if column.numbers is not None:
        return "Add it to the options covariates and continuous."
    # The option block leaves the samples of a block with one class untested.
    if not design.blocks and min(_count_classes_per_level(column, classes)) > 1:
        return f"Set the option block to {column.name}."
    is_numeric = all(label.isdigit() for label in column.labels)
    return f"Add it to the option{'s covariates and categorical' if is_numeric else ' covariates'}."


def _count_classes_per_level(column: SheetColumn, classes: SheetColumn) -> list[int]:
    pairs = set(zip(column.labels, classes.labels, strict=True))
    return list(Counter(level for level, _ in pairs).values())
