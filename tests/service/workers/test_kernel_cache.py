"""After an install, pool processes start without compiling, and compile each kernel only once."""

import subprocess
import sys
from contextlib import ExitStack

from support import build_environment

SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from clusterproof.segregation.significance import random_sets
from clusterproof_worker import kernels

if sys.argv[2] == "load":
    kernels.load_cached_kernels()
kernels.share_compiler_lock(Path(sys.argv[1]))
print("ready", flush=True)
input()
random_sets.draw_random_sets(np.array([2]), 5, 0)
print(random_sets._sample_members.stats.cache_misses.total())
"""


def test_processes_start_without_compiling_and_only_one_compiles_a_kernel(tmp_path):
    environment = build_environment(
        NUMBA_CACHE_DIR=tmp_path, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        command = [sys.executable, "-c", SCRIPT, tmp_path / "lock"]
        processes = [
            stack.enter_context(subprocess.Popen([*command, mode], env=environment, **pipes))
            for mode in ("load", "skip")
        ]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
        assert list(tmp_path.rglob("*.nbc")) == []
        for process in processes:
            print(file=process.stdin, flush=True)
        assert sorted(process.stdout.read() for process in processes) == ["0\n", "1\n"]
