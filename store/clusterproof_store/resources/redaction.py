"""The operator's view of another key's job or batch, which omits everything from its request."""

from typing import Any
from urllib.parse import urlsplit

from clusterproof_store.names import OPERATOR

REDACTED_DETAIL = "only the API key that submitted the job can read the error's detail"


def redact_fields(fields: dict[str, Any], reader: str | None) -> dict[str, Any]:
    """Return the decoded `fields` of a job or batch as `reader` may see them.

    Args:
        fields: The record, including its `owner`.
        reader: The record's owner, or None for the operator.
    """
    if reader is not None or fields["owner"] == OPERATOR:
        return fields
    # The pages put file names in the metadata, and a study's artifacts are named after classes.
    redacted: dict[str, Any] = fields | {"metadata": {}, "artifacts": []}
    if error := fields.get("error"):
        redacted["error"] = {"type": error["type"], "detail": REDACTED_DETAIL}
    if webhook := fields.get("webhook"):
        # The path and the query may contain a token.
        url = urlsplit(webhook["url"])
        redacted["webhook"] = webhook | {"url": f"{url.scheme}://{url.netloc}"}
    return redacted
