import itertools

import httpx
import pytest
from playwright.sync_api import expect

from background import run_background_service
from pages.page_driver import OPERATOR_KEY, TIMEOUT_SECONDS, PageDriver, write_markup_experiment
from support import build_environment

key_numbers = itertools.count()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="session")
def service(data_dir, compiled_kernels):
    environment = build_environment(CLUSTERPROOF_API_KEY=OPERATOR_KEY)
    with run_background_service(data_dir, 1, environment) as running_service:
        yield running_service


@pytest.fixture
def operator(service):
    headers = {"Authorization": f"Bearer {OPERATOR_KEY}"}
    with httpx.Client(
        base_url=service.url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
    ) as client:
        yield client


@pytest.fixture
def api_key(operator):
    """A new API key for each test, which isolates the test's jobs and files."""
    return operator.post("/v1/keys", json={"name": f"lab{next(key_numbers)}"}).json()


@pytest.fixture(scope="session")
def markup_experiment(tmp_path_factory):
    return write_markup_experiment(tmp_path_factory.mktemp("markup"))


@pytest.fixture
def anonymous_ui(chromium, service):
    """The UI at /. The test fails on any script error, native dialog or external request."""
    violations = []

    def record_external_request(request):
        if not request.url.startswith((f"{service.url}/", "data:", "blob:")):
            violations.append(request.url)

    with chromium.new_context(base_url=service.url) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: violations.append(error))
        page.on("dialog", lambda dialog: (violations.append(dialog.message), dialog.dismiss()))

        context.on("request", record_external_request)
        page.goto("/")
        yield PageDriver(page)
    assert violations == []


@pytest.fixture
def ui(anonymous_ui, api_key):
    anonymous_ui.sign_in(api_key["key"])
    title = anonymous_ui.page.get_by_role("heading", name="What do you want to know?")
    expect(title).to_be_visible()
    return anonymous_ui
