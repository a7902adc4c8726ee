"""Read and write classifier.zip, which has JSON and Parquet and no executable content.

docs/methods/classification.md specifies the format. Users archive these files, so every later
release must read formats 1 and 2 and make the same calls. The field names of the models here, of
`Accuracy`, `Encoding` and `ReferenceMetrics` are the keys of classifier.json, and must not change.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field

from clusterproof import limits
from clusterproof.classification.classifier import Classifier
from clusterproof.classification.leading_sets import LeadingSets
from clusterproof.classification.summary import Accuracy
from clusterproof.differential.variance_stabilization import DispersionTrend
from clusterproof.errors import InputError
from clusterproof.expression.encoding import Encoding
from clusterproof.expression.normalization import LogNormalizer
from clusterproof.expression.scale import LogTransform
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.inputs.expansion.parquet import validate_parquet_size
from clusterproof.inputs.formats.archives import ZIP_MAGIC, open_zip
from clusterproof.inputs.sources import File, Organism
from clusterproof.numerics.arrays import Float64Array
from clusterproof.prediction.discriminant import Centroids, Discriminant, list_class_pairs
from clusterproof.prediction.outcomes import NO_CLASS
from clusterproof.prediction.predictor import Predictor
from clusterproof.prediction.regressor import LinearFunction, Regressor
from clusterproof.quality.sample_metrics import ReferenceMetrics

KIND, FORMAT = "clusterproof classifier", 2
MANIFEST_FILE, GENES_FILE = "classifier.json", "genes.parquet"
LENGTH_COLUMN = "effective_length"
Positive = Annotated[float, Field(gt=0)]
GeneIndex = Annotated[int, Field(ge=0, lt=limits.MAX_GENES)]


class FiniteModel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Axis(FiniteModel):
    slope: float = Field(ge=0)
    genes: list[GeneIndex] = Field(min_length=1)
    weights: list[float]


class LeadingSet(FiniteModel):
    name: str
    description: str
    of_class: int = Field(ge=0, lt=limits.MAX_CLASSES)
    genes: list[GeneIndex]


class Preprocessing(FiniteModel):
    """What format 2 adds. A classifier of classes with the defaults is written in format 1."""

    encoding: Encoding = Encoding()
    normalized: bool
    """Whether samples are divided by size factors. In format 1, only counts are."""
    floor: float | None = None
    lengths_corrected: bool = False


class Regression(FiniteModel):
    """The predictor of a continuous trait, in format 2. `Manifest.accuracy` describes the trait."""

    genes: list[GeneIndex] = Field(min_length=1)
    weights: list[float]
    intercept: float
    bin_values: list[float] = Field(min_length=2, max_length=limits.MAX_CLASSES)


class Manifest(FiniteModel):
    kind: str = KIND
    format: int = FORMAT
    classes: list[str] = Field(min_length=2, max_length=limits.MAX_CLASSES)
    organism: Organism | None
    accuracy: Accuracy
    norms: ReferenceMetrics
    trend: tuple[Positive, Annotated[float, Field(ge=0)]] | None
    usual_spread: Positive
    usual_distances: list[Positive] = Field(min_length=2, max_length=limits.MAX_CLASSES)
    axes: list[Axis]
    sets: list[LeadingSet]
    preprocessing: Preprocessing | None = None
    regression: Regression | None = None


def serialize_classifier(classifier: Classifier) -> bytes:
    """Serialize `classifier` to a ZIP archive. It has no timestamp, so it is reproducible."""
    predictor, sets, scale = classifier.predictor, classifier.sets, classifier.scale
    members, axes, regression = sets.memberships.split_by_set(), [], None
    if isinstance(predictor, Regressor):
        model, function = predictor.bins, predictor.function
        regression = Regression(
            genes=function.genes.tolist(),
            weights=function.weights.tolist(),
            intercept=function.intercept,
            bin_values=predictor.bin_values.tolist(),
        )
    else:
        model = discriminant = predictor.discriminant
        rows = zip(predictor.slopes, discriminant.genes, discriminant.weights, strict=True)
        axes = [Axis(slope=s, genes=genes.tolist(), weights=w.tolist()) for s, genes, w in rows]
    set_rows = zip(sets.names, sets.descriptions, sets.class_indices, members, strict=True)
    means, reference, lengths = (
        predictor.gene_means,
        scale.reference_values,
        classifier.reference_lengths,
    )
    reference = np.full(len(means), np.nan) if reference is None else reference
    preprocessing = Preprocessing(
        encoding=classifier.encoding,
        normalized=not np.isnan(reference).all(),
        floor=scale.normalizer and scale.normalizer.floor,
        lengths_corrected=lengths is not None,
    )
    is_format_1 = (
        preprocessing == Preprocessing(normalized=scale.scale == "counts") and not regression
    )
    manifest = Manifest(
        format=1 if is_format_1 else FORMAT,
        preprocessing=None if is_format_1 else preprocessing,
        regression=regression,
        classes=predictor.classes,
        organism=classifier.organism,
        accuracy=classifier.accuracy,
        norms=classifier.reference_metrics,
        trend=scale.trend and (scale.trend.asymptote, scale.trend.extra_poisson),
        usual_spread=model.median_sd,
        usual_distances=predictor.median_distances.tolist(),
        axes=axes,
        sets=[
            LeadingSet(name=name, description=description, of_class=label, genes=genes.tolist())
            for name, description, label, genes in set_rows
        ],
    )
    columns = [reference, means, model.within_sds, classifier.overall_sds, *model.centroids]
    names = _list_gene_columns(len(model.centroids))
    if lengths is not None:
        columns, names = [*columns, lengths], [*names, LENGTH_COLUMN]
    table = pa.table([classifier.genes, *np.array(columns, np.float32)], names=names)
    parquet, content = io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet, use_dictionary=False)
    with zipfile.ZipFile(content, "w") as archive:
        text = manifest.model_dump_json(
            exclude={"preprocessing", "regression"} if is_format_1 else None
        )
        archive.writestr(zipfile.ZipInfo(MANIFEST_FILE), text)
        archive.writestr(zipfile.ZipInfo(GENES_FILE), parquet.getvalue())
    return content.getvalue()


def load_classifier(file: File) -> Classifier:
    """Read and validate a classifier.zip.

    Raises:
        InputError: If `file` is not a classifier, has another format version, or is corrupt.
    """
    error = InputError(f"{file.name} is not a classifier; pass the classifier.zip that train wrote")
    if not file.starts_with(ZIP_MAGIC):
        raise error
    try:
        with open_zip(file) as archive:
            size = sum(member.file_size for member in archive.filelist)
            if {MANIFEST_FILE, GENES_FILE} - set(archive.namelist()):
                raise error
            limits.validate_unpacked_size(size, file.name, "classifier")
            text, genes = archive.read(MANIFEST_FILE), archive.read(GENES_FILE)
        fields = json.loads(text)
        if fields["kind"] != KIND:
            raise error
        if fields["format"] not in (1, FORMAT):
            raise InputError(
                f"{file.name} has format {fields['format']:d}, but this release reads only "
                f"formats 1 and {FORMAT}; upgrade clusterproof"
            )
        manifest = Manifest.model_validate(fields)
        validate_parquet_size(genes, file.name, "classifier")
        return _build_classifier(manifest, pq.ParquetFile(pa.BufferReader(genes)))
    except InputError, MemoryError:
        raise
    except ValueError, LookupError, TypeError, OSError, RecursionError, pa.ArrowException:
        raise InputError(f"{file.name} is a corrupt classifier; copy or train it again") from None


def _list_gene_columns(class_count: int) -> list[str]:
    centroids = [f"centroid_{index}" for index in range(class_count)]
    return ["gene", "reference", "centre", "spread", "overall_spread", *centroids]


def _build_classifier(manifest: Manifest, parquet: pq.ParquetFile) -> Classifier:
    """Combine the archive's two files, or raise `ValueError` if they are inconsistent."""
    sets, metrics = manifest.sets, manifest.norms
    if not 0 < parquet.metadata.num_rows <= limits.MAX_GENES:
        raise ValueError(f"{GENES_FILE} has {parquet.metadata.num_rows} rows")
    names, trend = _list_gene_columns(len(manifest.usual_distances)), manifest.trend
    preprocessing = manifest.preprocessing or Preprocessing(normalized=trend is not None)
    table, lengths = parquet.read(names, use_threads=False), None
    if preprocessing.lengths_corrected:
        lengths = np.array(parquet.read([LENGTH_COLUMN], use_threads=False)[LENGTH_COLUMN], float)
    columns = np.array([table[name].to_numpy() for name in names[1:]], float)
    memberships = Memberships.from_sizes(
        np.array([len(gene_set.genes) for gene_set in sets], np.int64),
        np.array([gene for gene_set in sets for gene in gene_set.genes], np.int64),
    )
    if not (
        memberships.genes.max(initial=0) < len(table)
        and np.isfinite(columns[1:]).all()
        and columns[2:4].min() >= 0
        and (metrics.scale == "counts") == (trend is not None)
        and metrics.present > 0
        and (manifest.format == 1) == (manifest.preprocessing is None)
        and (lengths is None or (np.isfinite(lengths) & (lengths > 0)).all())
        and not table["gene"].null_count
    ):
        raise ValueError(f"{MANIFEST_FILE} and {GENES_FILE} are inconsistent")
    reference, gene_means, within_sds, overall_sds = columns[:4]
    centroids = Centroids(columns[4:], within_sds, manifest.usual_spread)
    count_transform = trend and LogTransform("counts", reference, DispersionTrend(*trend))
    normalizer = LogNormalizer(reference, preprocessing.floor) if preprocessing.normalized else None
    return Classifier(
        table["gene"].combine_chunks().cast(pa.string()),
        manifest.organism,
        metrics,
        count_transform or LogTransform(metrics.scale, normalizer=normalizer),
        _build_predictor(manifest, gene_means, centroids),
        overall_sds,
        LeadingSets(
            [gene_set.name for gene_set in sets],
            [gene_set.description for gene_set in sets],
            np.array([gene_set.of_class for gene_set in sets], np.int64),
            memberships,
        ),
        manifest.accuracy,
        preprocessing.encoding,
        lengths,
    )


def _build_predictor(
    manifest: Manifest, gene_means: Float64Array, centroids: Centroids
) -> Predictor | Regressor:
    """Build the predictor that `manifest` describes; raise `ValueError` if it is inconsistent."""
    classes, axes, distances = manifest.classes, manifest.axes, np.array(manifest.usual_distances)
    regression, trait = manifest.regression, manifest.accuracy.trait
    terms: Sequence[Axis | Regression] = [regression] if regression else axes
    genes, weights = np.array([t.genes for t in terms]), np.array([t.weights for t in terms])
    is_valid = genes.shape == weights.shape and genes.max() < len(gene_means)
    if regression and trait:
        function = LinearFunction(genes[0], weights[0], regression.intercept)
        values, (low, high) = np.array(regression.bin_values), trait.value_range
        is_valid &= len(values) == len(distances) and np.diff(values).min() > 0
        if is_valid and 0 < high - low < np.inf and 0 <= (trait.half_width or 0) < np.inf:
            return Regressor(
                trait.name,
                trait.value_range,
                gene_means,
                function,
                trait.half_width,
                centroids,
                values,
                distances,
            )
    elif is_valid and not (regression or trait):
        discriminant = Discriminant(**vars(centroids), genes=genes, weights=weights)
        is_valid = len(set(classes) - set(NO_CLASS)) == len(classes) == len(distances)
        if is_valid and len(axes) == len(list_class_pairs(len(classes))):
            slopes = np.array([axis.slope for axis in axes])
            return Predictor(classes, gene_means, discriminant, slopes, distances)
    raise ValueError(f"the predictor in {MANIFEST_FILE} is inconsistent")
