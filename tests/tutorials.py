"""Run the code blocks of a tutorial in the working directory."""

import shlex
import subprocess

from support import extract_doc_examples, run_command


def run_tutorial(name, **variables):
    """Run the shell blocks, with the environment `variables`, and then the Python blocks.

    Returns:
        The standard output of each `clusterproof` command.
    """
    page, outputs = f"tutorials/{name}.md", []
    for line in filter(None, extract_doc_examples(page, "sh").replace("\\\n", "").splitlines()):
        if line.startswith("clusterproof "):
            # The reports have tests of their own, and would take most of the time.
            options = ["--no-report"] if "--out" in line and "annotate " not in line else []
            run = run_command(*shlex.split(line)[1:], *options, **variables)
            assert run.returncode == 0, run.stderr
            outputs.append(run.stdout)
        else:
            subprocess.run(line, shell=True, check=True)
    exec(extract_doc_examples(page, "python"), {})
    return outputs
