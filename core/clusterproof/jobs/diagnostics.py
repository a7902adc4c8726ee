"""What a job records about its input for result.json."""

from dataclasses import dataclass, field
from typing import Any

from clusterproof.jobs.findings import Finding


@dataclass(frozen=True)
class Diagnostics:
    """A log that readers and stages append to. No control flow depends on its content."""

    sources: list[dict[str, Any]] = field(default_factory=list)
    """The name and checksum of each input."""
    decisions: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, bytes] = field(default_factory=dict)
    """Tables about the input, by artifact name, as `serialize_table` returns them."""
    column_inputs: dict[str, Any] = field(default_factory=dict)
    """The request's inputs that name columns. They are recorded among the parameters."""
