"""Terminal output. Text from users is never interpreted as markup or as escape codes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clusterproof.errors import sanitize_text
from clusterproof.jobs.output_directory import REPORT
from clusterproof.kinds import build_headline


def print_message(text: str) -> None:
    print(sanitize_text(text), flush=True)


def print_warning(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr, flush=True)


def show_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column_name, value in rows[0].items():
        is_number = isinstance(value, int | float)
        table.add_column(
            column_name,
            justify="right" if is_number else "left",
            no_wrap=is_number,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row.values()))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else sanitize_text(str(value))


def show_result(result: dict[str, Any], directory: Path, even_if_piped: bool) -> None:
    headline = build_headline(result) if even_if_piped or sys.stdout.isatty() else None
    for warning in result["warnings"]:
        if not (headline and warning in headline.sentences):
            print_warning(f"Note: {warning}")
    if not headline:
        return
    for sentence in headline.sentences:
        print_message(sentence)
    if headline.rows:
        show_table(headline.rows)
    hint = f"; start with {directory / REPORT}" if (directory / REPORT).exists() else ""
    print_message(f"The results are in {directory}{hint}")


@contextmanager
def show_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a callback of the stage's name and the fraction complete. It draws only on a TTY."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("preparing", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)
