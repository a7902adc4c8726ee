"""A file that `serve` deletes when its disk fills, so that Redis can still record deletions."""

import shutil
from contextlib import suppress
from pathlib import Path

import structlog

DISK_FRACTION, MAX_BYTES = 0.02, 2**26

logger = structlog.get_logger()


class DiskReserve:
    def __init__(self, data_dir: Path) -> None:
        self._path, self._is_full = data_dir / "reserve", False

    def update_file(self) -> None:
        """Delete the reserve if the disk is nearly full, and recreate it once space is free."""
        with suppress(OSError):
            total, _, free = shutil.disk_usage(self._path.parent)
            size = min(int(DISK_FRACTION * total), MAX_BYTES)
            if free < size / 2:
                if not self._is_full:
                    logger.error("disk_full", folder=str(self._path.parent), free_bytes=free)
                self._is_full = True
                self._path.unlink(missing_ok=True)
            elif free > 4 * size and not self._path.exists():
                self._is_full = False
                self._path.write_bytes(bytes(size))
