"""The API key that `serve` generates, and its discovery by the same user's commands."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

KEY_VARIABLE = "CLUSTERPROOF_API_KEY"


def ensure_key_file(data_dir: Path) -> Path:
    path = data_dir / "api-key"
    if not path.exists() or not path.read_text().strip():
        path.touch(mode=0o600)
        path.chmod(0o600)
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return path


@contextmanager
def publish_key_file(key_file: Path, port: int) -> Iterator[None]:
    """Link `port` to `key_file` in the user's state directory for the duration of the block."""
    link = _get_link_path(port)
    with suppress(OSError):  # Without a writable home, users must pass the key explicitly.
        link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(key_file)
    try:
        yield
    finally:
        with suppress(OSError):
            link.unlink()


def read_local_key(port: int) -> str | None:
    try:
        return _get_link_path(port).read_text().strip()
    except OSError:
        return None


def _get_link_path(port: int) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "clusterproof", f"key-for-port-{port}")
