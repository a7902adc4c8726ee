"""The private redis-server process of `serve`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ByteSize, TypeAdapter, ValidationError

from clusterproof.errors import InputError
from clusterproof_cli.errors import ServiceError

MIN_MEMORY_BYTES = 16 * 10**6


def find_redis_executable() -> str:
    """Find Redis or Valkey 7 or later on PATH, or in this interpreter's directory."""
    path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    candidates = (
        shutil.which(name, path=directory)
        for name in ("redis-server", "valkey-server")
        for directory in path.split(os.pathsep)
    )
    version_error = ""
    for executable in filter(None, candidates):
        output = subprocess.run([executable, "--version"], capture_output=True, text=True).stdout
        if not (version := re.search(r"v=((\d+)\S*)", output)) or int(version[2]) >= 7:
            return executable
        version_error = version_error or f"{executable} is version {version[1]}, which is too old"
    raise ServiceError(
        f"{version_error or 'redis-server is not on PATH'}. Install Redis or Valkey 7 or later "
        "(`apt-get install redis-server`, `brew install redis`, or redis-server from conda-forge), "
        "or run `make serve` in a clone, which fetches it"
    )


def build_redis_environment() -> dict[str, str]:
    """Return an environment with the C locale: Redis 8 exits if its locale is not installed."""
    return {**os.environ, "LC_ALL": "C"}


def diagnose_redis_exit(directory: Path) -> str:
    """Return the cause of Redis's exit and the remedy, from the log in `directory`."""
    log = directory / "redis.log"
    lines = log.read_text(errors="replace").splitlines()[-10:] if log.exists() else []
    if shutil.disk_usage(directory).free < 2**20:
        return f"The disk of {directory} is full; free some space on it"
    if any("check-aof" in line for line in lines[-3:]):
        executable = Path(find_redis_executable()).resolve()
        checker = executable.with_name(f"{executable.name.partition('-')[0]}-check-aof")
        manifest = directory / "appendonlydir/appendonly.aof.manifest"
        return (
            f"Its append-only file is corrupt, as after a power cut. Copy {directory} as a backup, "
            "then truncate the file at the corrupt record, which discards later writes: "
            f"{shlex.join([str(checker), '--fix', str(manifest)])}"
        )
    return f"The last line of {log} is: {lines[-1]}" if lines else f"See {log}"


def parse_memory_limit(size: str | None) -> int:
    if size is None:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    with suppress(ValidationError):
        if (count := int(TypeAdapter(ByteSize).validate_python(size))) >= MIN_MEMORY_BYTES:
            return count
    raise InputError(f"--redis-memory should be a size from 16MB up, such as 8GiB, not {size!r}")


def build_redis_command(directory: Path, memory: str | None = None) -> list[str]:
    """Build the command line of a Redis that syncs every write and accepts only this user."""
    directory.mkdir(mode=0o700, exist_ok=True)
    settings = {
        "dir": str(directory),
        "port": "0",
        "unixsocket": "redis.sock",
        "unixsocketperm": "600",
        "appendonly": "yes",
        "appendfsync": "always",
        "save": "",
        "maxmemory": str(parse_memory_limit(memory)),
        "maxmemory-policy": "noeviction",
        "logfile": "redis.log",
    }
    return [
        find_redis_executable(),
        *(argument for name, value in settings.items() for argument in (f"--{name}", value)),
    ]


@contextmanager
def open_redis_url(directory: Path) -> Iterator[str]:
    """Yield the socket's URL, through a link in /tmp if its path is too long or not URL-safe."""
    if re.fullmatch(r"[\w./-]{1,85}", str(directory), re.ASCII):
        yield f"unix://{directory}/redis.sock"
        return
    with TemporaryDirectory(prefix="clusterproof-", dir="/tmp") as link_directory:
        Path(link_directory, "redis").symlink_to(directory)
        yield f"unix://{link_directory}/redis/redis.sock"
