"""The number of cores that are available to this process."""

import os


def count_usable_cores() -> int:
    """Count the cores in this process's affinity mask, which a cluster scheduler may restrict."""
    return os.process_cpu_count() or 1
