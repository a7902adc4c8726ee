import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from clusterproof.example import generate_example_files
from clusterproof.jobs.output_directory import write_artifacts
from clusterproof.library.local import warm_up_kernels
from input_cases import run_segregation
from pages.page_driver import TIMEOUT_SECONDS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# As in the command, frequent garbage collection would mostly traverse the libraries' objects.
gc.set_threshold(50_000)

TEST_ROOT = Path(__file__).parent
# Tests that share a service or reports run in one process, so that each is created once.
SHARED_FIXTURES = {"data_dir", "write_output"}
# The long groups start first, so that both processes end at about the same time. The first group
# compiles the kernels. Meanwhile, the other process runs the next ones, which call none.
FIRST_GROUPS = [
    "service",
    "service/storage/test_blob_ownership",
    "service/api/test_isolation",
    "service/workers/test_kernel_cache",
    "service/storage/test_redis_server",
]


def get_group_name(item):
    """Return the top-level directory of a test with a shared fixture, and otherwise its module."""
    path = item.path.relative_to(TEST_ROOT)
    return path.parts[0] if SHARED_FIXTURES & set(item.fixturenames) else str(path.with_suffix(""))


def get_start_order(item):
    name = get_group_name(item)
    if name in FIRST_GROUPS:
        return FIRST_GROUPS.index(name)
    return len(FIRST_GROUPS) + (not name.startswith(("service/", "report/")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=get_start_order)
    for item in items:
        if {"chromium", "firefox"} & set(item.fixturenames):
            item.add_marker(pytest.mark.browser)
        item.add_marker(pytest.mark.xdist_group(get_group_name(item).replace("/", ".")))


@pytest.fixture(scope="module")
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture(scope="session")
def compiled_kernels():
    """Fill numba's cache, so that no job of a test's service spends its time limit compiling."""
    warm_up_kernels()


@pytest.fixture(scope="session")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    write_artifacts(directory, generate_example_files(), overwrite=False)
    return directory


@pytest.fixture(scope="session")
def baseline_result():
    """The segregation of the clean files in tests/inputs/files."""
    return run_segregation()


@pytest.fixture(scope="session")
def public_data():
    """The directory of public data sets (docs/validation.md lists them)."""
    directory = Path(os.environ.get("PUBLIC_DATA", Path(__file__).parents[2] / "shared"))
    if not (directory / "data").is_dir():
        pytest.skip("the public data sets are not here; set PUBLIC_DATA")
    return directory
