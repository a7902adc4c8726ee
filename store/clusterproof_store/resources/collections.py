"""Saving a gene set collection. It is stored as parsed, so a version's sets never change."""

from contextlib import closing
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from clusterproof.errors import InputError
from clusterproof.genes.request import SetLayoutOptions
from clusterproof.inputs.saved_sources import SAVED_NAME_PATTERN
from clusterproof.inputs.sources import validate_collection_name
from clusterproof_store.errors import NotFoundError, build_unknown_input_error
from clusterproof_store.names import OPERATOR
from clusterproof_store.records import CollectionRecord
from clusterproof_store.resources.catalog import Catalog, NewVersion
from clusterproof_store.resources.files import get_file, load_file
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store


class NewCollection(SetLayoutOptions):
    """A request to save the gene sets of an uploaded file."""

    model_config = ConfigDict(coerce_numbers_to_str=False)

    name: Annotated[str, AfterValidator(validate_collection_name)] = Field(
        pattern=SAVED_NAME_PATTERN
    )
    file: str = Field(max_length=64, description="The ID of an uploaded file of gene sets.")
    shared: bool = Field(default=False, description="Offer it to all keys. For the operator only.")


def open_collections(store: Store, owner: str) -> Catalog[CollectionRecord]:
    """Return the catalog of the owner's collections and the shared ones."""
    return Catalog(store, owner, "collection", CollectionRecord)


def parse_collection(settings: Settings, owner: str, request: NewCollection) -> NewVersion:
    """Parse the upload that `request` names. This runs in a subprocess, so it opens its own store.

    Raises:
        InputError: The file is unknown or has no valid sets, or the name is a shared collection's.
    """
    from clusterproof.genes.sets.collections import parse_collection_file, serialize_collection

    with closing(Store(settings)) as store:
        if owner != OPERATOR and open_collections(store, owner).read_shared_versions(request.name):
            raise InputError(f'name: the operator shares "{request.name}"; use another name')
        try:
            file = load_file(store, get_file(store, request.file, owner).id)
        except NotFoundError:
            raise build_unknown_input_error(request.file) from None
        collection = parse_collection_file(replace(file, role="gene_sets"), request)
    about = {
        "file_name": file.name,
        "sets": len(collection.set_names),
        "genes": len(collection.ids),
    }
    content = serialize_collection(collection)
    return NewVersion(request.name, [content], collection.sha256, about, request.shared)
