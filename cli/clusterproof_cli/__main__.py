"""The command's entry point."""

import atexit
import gc


def start() -> None:
    # Garbage collection of the libraries' objects, during import and at exit, would otherwise
    # take a quarter of a small job's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from clusterproof_cli.main import main

    main()


# Spawned child processes import this module again.
if __name__ == "__main__":
    start()
