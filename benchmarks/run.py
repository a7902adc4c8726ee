"""Measure clusterproof against its peers, in one run. docs/benchmarks.md has the figures."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import clusterproof
from background import run_background_service
from bulk import (
    classification,
    designs,
    enrichment,
    gene_sets,
    gene_tests,
    missing_values,
    planted_sets,
    quality,
    segregation,
    study,
    traits,
)
from clusterproof_cli.client import Client
from clusters import assessment, atlas, cell_comparison, comparison, single_cell_scale, strata
from system import interfaces, pages, reading, report_use, scaling, startup, storage

BENCHMARKS: dict[str, Callable[[Path | None], None]] = {
    "known-terms": gene_sets.rank_known_terms,
    "made-up-labels": gene_sets.measure_false_alarms,
    "random-sets": gene_sets.measure_random_sets,
    "planted-sets": planted_sets.measure_power,
    "set-tests-speed": gene_sets.measure_speed,
    "tables-known-terms": enrichment.rank_known_terms,
    "tables-made-up-labels": enrichment.measure_false_alarms,
    "enrichment-speed": enrichment.measure_speed,
    "segregation": segregation.measure_library,
    "service": segregation.measure_service,
    "report": segregation.measure_rendering,
    "report-use": report_use.measure_report,
    "genes-pseudobulk": gene_tests.measure_agreement,
    "genes-shrinkage": gene_tests.measure_shrinkage,
    "genes-speed": gene_tests.measure_speed,
    "study-agreement": study.measure_agreement,
    "missing-values": missing_values.measure_missing_values,
    "designs-agreement": designs.measure_agreement,
    "designs-made-up-labels": designs.measure_false_alarms,
    "designs-speed": designs.measure_speed,
    "study-speed": study.measure_speed,
    "qc-swaps": quality.measure_swaps,
    "qc-findings": quality.measure_findings,
    "qc-speed": quality.measure_speed,
    "strata-agreement": strata.measure_agreement,
    "strata-false-alarms": strata.measure_false_alarms,
    "strata-simulated-donors": strata.measure_simulated_donors,
    "strata-unlabelled": strata.run_unlabeled_study,
    "strata-power": strata.measure_power,
    "strata-speed": strata.measure_speed,
    "strata-memory": strata.measure_memory,
    "calls-accuracy": classification.measure_accuracy,
    "calls-small-cohorts": classification.measure_small_cohorts,
    "calls-traits": traits.measure_accuracy,
    "calls-safety": classification.measure_rejection,
    "calls-speed": classification.measure_speed,
    "reading": reading.measure_speed,
    "cells-accuracy": cell_comparison.measure_accuracy,
    "cells-other-pairs": cell_comparison.measure_other_pairs,
    "cells-peers": cell_comparison.measure_peers,
    "cells-left-out": cell_comparison.validate_tolerances,
    "cells-clustering": cell_comparison.measure_clustering,
    "cells-speed": cell_comparison.measure_speed,
    "cells-scale": single_cell_scale.measure_speed,
    "atlas-accuracy": atlas.measure_accuracy,
    "atlas-speed": atlas.measure_speed,
    "comparison-accuracy": comparison.measure_accuracy,
    "comparison-peers": comparison.measure_peers,
    "comparison-speed": comparison.measure_speed,
    "assessment-accuracy": assessment.measure_accuracy,
    "assessment-false-splits": assessment.measure_false_splits,
    "assessment-rare-type": assessment.measure_rare_types,
    "assessment-speed": assessment.measure_speed,
    "assessment-memory": assessment.measure_memory,
    "interfaces": interfaces.measure_speed,
    "pages": pages.measure_speed,
    "scaling": scaling.measure_speed,
    "noise": scaling.measure_noise,
    "large-cohort": scaling.measure_large_cohort,
    "training-classes": scaling.measure_classes,
    "start-up": startup.measure_speed,
    "first-run": startup.measure_first_run,
    "fresh-clone": startup.measure_fresh_clone,
    "storage-records": storage.measure_redis_memory,
    "storage-upload": storage.measure_upload,
    "storage-turns": storage.measure_fairness,
}


@contextmanager
def route_to_service() -> Iterator[None]:
    """Start `serve`, and replace the library's analyses with the methods of a client of it."""
    with (
        TemporaryDirectory() as directory,
        run_background_service(Path(directory), 1) as service,
        Client(service.url) as client,
        patch.multiple(
            clusterproof, **{n: getattr(client, n) for n in dir(clusterproof) if n in vars(Client)}
        ),
    ):
        yield


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, the data are simulated")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--service", action="store_true", help="run the analyses on a service")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", clusterproof.ResultWarning)
    with route_to_service() if arguments.service else nullcontext():
        for name in arguments.only or BENCHMARKS:
            BENCHMARKS[name](arguments.data)
