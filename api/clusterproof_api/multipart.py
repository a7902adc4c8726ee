"""Stream the file in a multipart body. Starlette's parser would first spool it to disk."""

from collections.abc import AsyncIterator, Iterator
from pathlib import PureWindowsPath

from anyio import from_thread
from fastapi import HTTPException, Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from clusterproof.errors import InputError
from clusterproof_store.resources.files import Upload

FILE_FIELD = b"file"
NO_FILE_ERROR = "file: Field required. Send it as multipart/form-data, as in curl -F file=@PATH"
# Each transfer from the event loop to the worker thread has a fixed cost, so chunks are buffered.
BUFFER_BYTES = 2**20


def parse_upload(request: Request) -> Upload:
    """Return the body's `file` part. Call this, and iterate its chunks, on a worker thread."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or b"boundary" not in options:
        raise InputError(NO_FILE_ERROR)
    events = _iter_events(request, options[b"boundary"])
    for event, data in events:
        disposition = parse_options_header(data)[1] if event == "headers" else {}
        if disposition.get(b"name") == FILE_FIELD and b"filename" in disposition:
            # PureWindowsPath treats both / and \ as separators.
            name = PureWindowsPath(disposition[b"filename"].decode(errors="replace")).name
            size = int(request.headers.get("content-length", 0))
            return Upload(name[:255] or "upload", _iter_part_data(events), size)
    raise InputError(NO_FILE_ERROR)


def _iter_part_data(events: Iterator[tuple[str, bytes]]) -> Iterator[bytes]:
    for event, data in events:
        if event == "end":
            return
        yield data
    raise HTTPException(400, "the request body ended before the end of the file; upload it again")


def _iter_events(request: Request, boundary: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield, per part, "headers" with its Content-Disposition, any "data" events, and "end"."""
    events: list[tuple[str, bytes]] = []
    name, value, disposition = bytearray(), bytearray(), bytearray()

    def end_header() -> None:
        if name.lower() == b"content-disposition":
            disposition[:] = value
        name.clear()
        value.clear()

    buffers = _iter_buffers(request)

    async def read_buffer() -> bytes:
        return await anext(buffers, b"")

    try:
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": disposition.clear,
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_headers_finished": lambda: events.append(("headers", bytes(disposition))),
                "on_part_data": lambda data, start, end: events.append(("data", data[start:end])),
                "on_part_end": lambda: events.append(("end", b"")),
            },
        )
        while buffer := from_thread.run(read_buffer):
            parser.write(buffer)
            yield from events
            events.clear()
    except FormParserError, ClientDisconnect:
        raise HTTPException(400, "the multipart/form-data body is truncated or malformed") from None


async def _iter_buffers(request: Request) -> AsyncIterator[bytes]:
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) >= BUFFER_BYTES:
            yield b"".join(chunks)
            chunks, size = [], 0
    yield b"".join(chunks)
