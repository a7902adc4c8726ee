"""Build the Dockerfile with buildah, and run the Compose file's commands in it: `make test-image`.

There is no container engine. The image's processes share one root file system and one private
network namespace, and Redis is this machine's.
"""

import json
import platform
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from background import run_process
from clusterproof_cli.server.private_redis import find_redis_executable
from deployment.network import enter_private_network
from support import build_environment, read_output_files, wait_until

ROOT = Path(__file__).parents[2]
SECRETS = {"REDIS_PASSWORD": "password1", "CLUSTERPROOF_API_KEY": "key-of-the-image"}
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
EXAMPLE_COMMANDS = [
    "segregate counts.csv --samples samples.csv --gene-sets sets.gmt --by condition "
    "--reference control --test treated",
    "study counts.csv --samples pilot.csv --gene-sets sets.gmt --by condition",
    "compare a.csv b.csv",
]


def read_stdout(*command, **options):
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=1800, **options)
    assert run.returncode == 0, run.stdout
    return run.stdout.strip()


def load_compose_services(**variables):
    compose = [ROOT / ".tools/docker-compose/bin/docker-compose", "--env-file", "/dev/null"]
    environment = build_environment(**variables)
    config = read_stdout(*compose, "config", "--format", "json", cwd=ROOT, env=environment)
    return json.loads(config)["services"]


def build_base_image(buildah):
    """Build a substitute for python:3.14-slim from minimal Debian and conda-forge's Python."""
    container = read_stdout(*buildah, "from", "scratch")
    root = Path(read_stdout(*buildah, "mount", container))
    read_stdout("debootstrap", "--variant=minbase", "trixie", root)
    shutil.rmtree(root / "var/cache/apt/archives")
    shutil.rmtree(root / "usr/local")
    installer = [
        ROOT / ".tools/uv/bin/uv",
        "run",
        "--quiet",
        "--no-project",
        "--with",
        "py-rattler",
    ]
    python = f"python={'.'.join(platform.python_version_tuple()[:2])}"
    read_stdout(*installer, ROOT / "scripts/install_program.py", python, root / "usr/local")
    read_stdout("chroot", root, "/usr/local/bin/python", "-m", "ensurepip", "--default-pip")
    # The build trusts the certificate authorities that this machine trusts.
    (root / CA_BUNDLE[1:]).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(CA_BUNDLE, root / CA_BUNDLE[1:])
    variables = [f"SSL_CERT_FILE={CA_BUNDLE}", f"PIP_CERT={CA_BUNDLE}"]
    variables.append("PATH=/usr/local/bin:/usr/sbin:/usr/bin")
    read_stdout(*buildah, "config", *(f"--env={variable}" for variable in variables), container)
    read_stdout(*buildah, "commit", "--quiet", "--rm", container, "localhost/base")


class Container:
    """A working container of the built image."""

    def __init__(self, buildah, image):
        self._buildah = buildah
        self._name = read_stdout(
            *buildah, "from", "--pull-never", "--add-host=redis:127.0.0.1", image
        )
        config = json.loads(read_stdout(*buildah, "inspect", self._name))["OCIv1"]["config"]
        self.entrypoint = config["Entrypoint"]
        self.root = Path(read_stdout(*buildah, "mount", self._name))
        self.home = self.root / config["WorkingDir"][1:]

    def build_command(self, command, environment=None):
        options = [f"--env={name}={value}" for name, value in (environment or {}).items()]
        return [*self._buildah, "run", "--isolation=chroot", *options, self._name, "--", *command]

    def run_clusterproof(self, arguments, environment=None):
        read_stdout(*self.build_command([*self.entrypoint, *arguments.split()], environment))

    def is_healthy(self, service):
        _, *check = service["healthcheck"]["test"]
        command = self.build_command(check, service["environment"])
        return subprocess.run(command, capture_output=True).returncode == 0

    def wait_until_healthy(self, service, process):
        def has_become_healthy():
            with pytest.raises(subprocess.TimeoutExpired):  # The process must not exit.
                process.wait(5)
            return self.is_healthy(service)

        wait_until(has_become_healthy, timeout=600)


@pytest.fixture(scope="module")
def container():
    # vfs copies every layer, so this takes gigabytes, which pytest's own directories would retain.
    with TemporaryDirectory(prefix="clusterproof-image-") as directory:
        storage = [f"--root={directory}/root", f"--runroot={directory}/run"]
        buildah = ["buildah", "--storage-driver=vfs", *storage]
        build_base_image(buildah)
        options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base"]
        read_stdout(*buildah, "build", *options, "--tag=localhost/clusterproof", ROOT)
        yield Container(buildah, "localhost/clusterproof")


def test_compose_file_publishes_only_the_api_and_only_on_loopback():
    services = load_compose_services(**SECRETS)
    ports = {
        name: [(port["host_ip"], port["target"]) for port in service.get("ports", [])]
        for name, service in services.items()
    }
    assert ports == {"api": [("127.0.0.1", 8000)], "redis": [], "worker": []}


def test_compose_commands_run_the_example_as_the_unprivileged_user(container, tmp_path):
    services = load_compose_services(**SECRETS)
    assert read_stdout(*container.build_command(["id", "-u"])) == "10001"
    kernel_cache = read_output_files(container.home / ".cache/numba")
    assert kernel_cache
    with enter_private_network(), ExitStack() as processes:
        _, *redis_options = services["redis"]["command"]
        redis_command = [find_redis_executable(), *redis_options, "--dir", tmp_path]
        processes.enter_context(run_process(redis_command))
        redis_check = ["sh", "-c", services["redis"]["healthcheck"]["test"][1]]
        redis_environment = services["redis"]["environment"] | {
            "PATH": f"{Path(find_redis_executable()).resolve().parent}:/usr/bin"
        }
        wait_until(lambda: subprocess.run(redis_check, env=redis_environment).returncode == 0)
        # The API is healthy only once a worker is ready.
        for service in (services["worker"], services["api"]):
            assert not container.is_healthy(service)
            command = [*container.entrypoint, *service["command"]]
            command = container.build_command(command, service["environment"])
            container.wait_until_healthy(service, processes.enter_context(run_process(command)))

        container.run_clusterproof("example .")
        client_environment = SECRETS | {"CLUSTERPROOF_SERVER": "http://127.0.0.1:8000"}
        for index, command in enumerate(EXAMPLE_COMMANDS):
            container.run_clusterproof(f"{command} --out result{index}", client_environment)

    for index, command in enumerate(EXAMPLE_COMMANDS):
        local = [Path(sys.executable).with_name("clusterproof"), *command.split(), "--no-report"]
        out = tmp_path / f"expected{index}"
        read_stdout(*local, "--out", out, cwd=container.home, env=build_environment())
        actual = read_output_files(container.home / f"result{index}")
        assert actual[Path("report.html")]
        for name, content in read_output_files(out).items():
            assert actual[name] == content, name
    assert {path.stat().st_uid for path in (container.root / "blobs").rglob("*")} == {10001}
    # No process had to compile a kernel.
    assert read_output_files(container.home / ".cache/numba") == kernel_cache
