"""Store a directory as one zip file, as the CLI does. A browser can only send separate files."""

import zipfile
from functools import partial
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.datastructures import UploadFile

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.count_files import find_input_files
from clusterproof_api.dependencies import Owner, Paths, ResourcesDep, StoreDep
from clusterproof_store.records import FileRecord
from clusterproof_store.resources.files import Upload, save_file
from clusterproof_store.storage.quotas import validate_capacity
from clusterproof_store.store import Store

Name = Annotated[str, Query(min_length=1, max_length=250)]

router = APIRouter(prefix="/folders")


@router.post("/wanted", name="wanted_files")
def select_count_files(name: Name, paths: Paths) -> list[str]:
    """Select the count files among `paths`, so that large alignment files are not uploaded."""
    if not (count_paths := find_input_files(paths, name)):
        raise InputError(f"directory {name} contains no count files")
    return count_paths


@router.post("", name="upload_folder", status_code=201)
async def zip_directory(
    name: Name, request: Request, store: StoreDep, owner: Owner, resources: ResourcesDep
) -> FileRecord:
    """Store the uploaded files as `NAME.zip`."""
    # The files are spooled to the temporary directory, so check their size first.
    size = int(request.headers.get("content-length", limits.MAX_FILE_BYTES))
    limits.validate_count(limits.MAX_UNPACKED_BYTES, size, "bytes", name)
    await resources.run_blob_io(validate_capacity, store, owner, size)
    async with request.form(max_files=limits.MAX_SAMPLES) as form:
        files = [part for part in form.getlist("file") if isinstance(part, UploadFile)]
        return await resources.run_blob_io(_save_as_zip, store, owner, name, files)


def _save_as_zip(store: Store, owner: str, name: str, files: list[UploadFile]) -> FileRecord:
    with TemporaryFile() as zip_file:
        with zipfile.ZipFile(zip_file, "w") as archive:
            for file in files:
                member = zipfile.ZipInfo(file.filename or "counts")
                member.file_size = file.size or 0
                with archive.open(member, "w") as content:
                    copyfileobj(file.file, content)
        size = zip_file.tell()
        zip_file.seek(0)
        chunks = iter(partial(zip_file.read, 2**20), b"")
        return save_file(store, Upload(f"{name}.zip", chunks, size), owner)
