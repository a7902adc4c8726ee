"""Reject an input or a job that would exceed this process's memory limit, before it starts."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from clusterproof.errors import InputError

CGROUP_LIMIT_PATHS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
# Measured peak usage in float64 copies of the matrix, and the libraries' fixed overhead.
COPIES_TO_READ, COPIES_TO_ANALYZE, BASE_BYTES = 2, 6, 2**29
# The coefficients of `validate_job_memory`, in bytes. They are at the low end of the measured
# values, because a job that fits must not be rejected.
JOB_BASE_BYTES = 335_000_000
# The part of JOB_BASE_BYTES that is mapped from library files.
LIBRARY_BYTES = 100_000_000
PEAK_BYTES_PER_VALUE, RETAINED_BYTES_PER_VALUE = 40, 20
BYTES_PER_SET, BYTES_PER_MEMBER = 400, 24
# Per set and sample: while a contrast's tables are built, and for each finished contrast.
PEAK_BYTES_PER_SCORE, RETAINED_BYTES_PER_SCORE = 40, 17
REMEDY = "Remove samples, gene sets or low-expression genes, or run the job with more memory"


def get_memory_limit() -> int:
    """Return the minimum of the physical memory, the cgroup limit and the rlimits, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    for path in CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def validate_memory_requirement(
    row_count: int, column_count: int, max_samples: int | None, name: str
) -> None:
    """Raise InputError if reading and analyzing the matrix `name` would exceed the memory limit.

    The smaller of `row_count` and `column_count` is assumed to be the sample count.

    Args:
        max_samples: An upper bound on the number of analyzed samples, or None for all.
    """
    sample_count, gene_count = sorted([row_count, column_count])
    analyzed_count = min(sample_count, max_samples or sample_count)
    vector_count = max(COPIES_TO_READ * sample_count, COPIES_TO_ANALYZE * analyzed_count)
    if (required := BASE_BYTES + 8 * gene_count * vector_count) > (limit := get_memory_limit()):
        raise InputError(
            f"{name} has {row_count:,} × {column_count:,} values, which need about "
            f"{required / 1e9:.1f} GB of memory; the limit is {limit / 1e9:.1f} GB. {REMEDY}"
        )


def validate_reading_memory(size: int, name: str) -> None:
    """Raise InputError if reading `name`, which takes at least `size` bytes, cannot fit."""
    if size > BASE_BYTES and (required := BASE_BYTES + size) > (limit := get_memory_limit()):
        raise InputError(
            f"{name} needs at least {required / 1e9:.1f} GB of memory when unpacked; the limit is "
            f"{limit / 1e9:.1f} GB. Pass a smaller file, or run the job with more memory"
        )


def validate_job_memory(
    value_count: int,
    member_count: int,
    set_count: int,
    sample_count: int = 0,
    contrast_count: int = 1,
) -> None:
    """Raise InputError if the estimated peak memory of a bulk job exceeds the memory limit.

    Args:
        value_count: Genes × samples of the analyzed matrix.
        member_count: The total size of the gene sets.
        set_count: The number of tested sets.
        sample_count: The number of samples that get a score for each set.
        contrast_count: The number of contrasts, each with its own tables of sets; 0 for training.
    """
    score_bytes = PEAK_BYTES_PER_SCORE + RETAINED_BYTES_PER_SCORE * (contrast_count - 1)
    set_bytes = set_count * (BYTES_PER_SET * contrast_count + score_bytes * sample_count)
    # The matrix's temporary copies are freed before the tables of sets are built.
    size = max(
        PEAK_BYTES_PER_VALUE * value_count, RETAINED_BYTES_PER_VALUE * value_count + set_bytes
    )
    size += JOB_BASE_BYTES + BYTES_PER_MEMBER * member_count
    for limit, reserved_bytes in [(get_memory_limit(), 0), *_iter_rlimits()]:
        if (required := size + reserved_bytes) > limit:
            raise InputError(
                f"the job needs at least {required / 1e9:.2f} GB of memory for {value_count:,} "
                f"values and {set_count:,} gene sets; the limit is {limit / 1e9:.2f} GB. {REMEDY}"
            )


def _iter_rlimits() -> Iterator[tuple[int, int]]:
    """Yield each rlimit that is set, and the bytes that count against it without being resident.

    Arrow's allocator alone reserves 1 GiB of address space, which NumPy cannot use.
    """
    for kind, field in [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")]:
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            usage = psutil.Process().memory_info()
            resident_bytes = usage.rss - getattr(usage, "shared", 0) + LIBRARY_BYTES
            yield limit, max(getattr(usage, field, 0) - resident_bytes, 0)


@contextmanager
def convert_memory_errors() -> Iterator[None]:
    """Raise the error of `build_out_of_memory_error` in place of a MemoryError."""
    try:
        yield
    except MemoryError as error:
        raise build_out_of_memory_error() from error


def build_out_of_memory_error() -> InputError:
    """Build the error that is reported to the user in place of a MemoryError."""
    limit = get_memory_limit()
    return InputError(f"the job exceeded the memory limit of {limit / 1e9:.1f} GB. {REMEDY}")
