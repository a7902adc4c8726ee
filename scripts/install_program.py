"""Install a package of conda-forge into a directory. Needs neither conda nor root."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install_package(package: str, prefix: Path) -> None:
    packages = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    package, directory = sys.argv[1], Path(sys.argv[2]).resolve()
    print(f"Installing conda-forge's {package} into {directory}", flush=True)
    asyncio.run(install_package(package, directory))
    # rattler's threads may still be running, and now and then abort a Python that is shutting down.
    os._exit(0)
