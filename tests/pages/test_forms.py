"""Forms are generated from request schemas, and their choices from sample sheets."""

from typing import ClassVar, Literal

import pytest
from pydantic import Field

from clusterproof.inputs.sources import (
    ClassifierSource,
    File,
    GeneSetSource,
    LabelSource,
    TableSource,
)
from clusterproof.jobs.request import JobRequest, Name
from clusterproof.kinds import REQUESTS
from clusterproof_api.web.forms import build_form
from clusterproof_api.web.sheet_summary import summarize_sheet


class NovelRequest(JobRequest):
    """Do something new."""

    positional_fields: ClassVar[tuple[str, ...]] = ("tables",)

    depth: int = 3
    tables: list[TableSource] = Field(default=[], description="One for each run.")
    groups: LabelSource | None = None
    pathways: GeneSetSource | None = None
    model: ClassifierSource
    stain: Literal["dapi", "no_stain"]
    is_strict: bool = True
    doses: list[float] = Field(default=[1])
    markers: list[Name] = Field(default=[])
    weights: dict[str, float] = Field(default={})


def test_form_is_generated_for_unknown_kind():
    form = build_form("novel_kind", NovelRequest)
    assert (form.title, form.question) == ("Novel kind", "Do something new.")
    assert [(f.name, f.control, f.is_list, f.is_primary) for f in form.fields] == [
        ("tables", "source", True, True),
        ("groups", "source", False, True),
        ("pathways", "source", False, True),
        ("model", "source", False, True),
        ("stain", "choice", False, True),
        ("depth", "number", False, False),
        ("is_strict", "choice", False, False),
        ("doses", "number", True, False),
        ("markers", "name", True, False),
        ("weights", "json", False, False),
    ]
    tables, groups, pathways, model, stain, *_ = form.fields
    assert (tables.help, tables.accepts_directory) == ("One for each run.", True)
    assert (groups.accepts_column, groups.column_sources) == (True, ["tables"])
    assert "hallmark" in [choice.value for choice in pathways.choices]
    assert model.accepts_classifier
    assert [choice.label for choice in stain.choices] == ["dapi", "no stain"]


@pytest.mark.parametrize("kind", REQUESTS)
def test_no_option_falls_back_to_json_control(kind):
    fields = build_form(kind, REQUESTS[kind]).fields
    expected_names = REQUESTS[kind].model_fields.keys() - {"kind", "metadata", "dry_run"}
    assert {field.name for field in fields if field.control != "json"} == expected_names


def count_classes(text, has_header=None):
    summary = summarize_sheet(File("sheet.csv", text.encode()), has_header)
    return {
        c.name: [(item.name, item.row_count) for item in c.classes] for c in summary.columns[1:]
    }


def test_classes_are_naturally_sorted_and_exclude_empty_cells():
    actual = count_classes("sample,time\na,Day10\nb,Day4\nc,Day4\nd,\n")
    assert actual == {"time": [("Day4", 2), ("Day10", 1)]}


def test_headerless_sheet_has_numbered_columns():
    assert count_classes("a,wt\nb,wt\nc,ko\n") == {"column 2": [("ko", 1), ("wt", 2)]}
    assert count_classes("a,wt\nb,wt\nc,ko\n", has_header=True) == {"wt": [("ko", 1), ("wt", 1)]}
