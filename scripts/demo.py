"""Start the service, run the simulated example through it over HTTP, and stop it again."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from background import run_background_service
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND

SEGREGATE = (
    "segregate demo/counts.csv --samples demo/samples.csv --gene-sets demo/sets.gmt "
    "--by condition --reference control --test treated --out demo/results --overwrite "
    "--summary"
)


def main() -> int:
    example = [*CLUSTERPROOF_COMMAND, "example", "demo", "--overwrite"]
    subprocess.run(example, check=True, stdout=subprocess.DEVNULL)
    with TemporaryDirectory() as data_dir, run_background_service(Path(data_dir), 1) as service:
        command = f"{SEGREGATE} --server {service.url}"
        print(f"\n$ clusterproof {command}\n", flush=True)
        return subprocess.run([*CLUSTERPROOF_COMMAND, *command.split()], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
