"""The typed Python methods and the Lua script declare the same interface."""

import inspect
import re

import pytest

from clusterproof_store.steps import RenderStep, ShardStep, StageStep, get_render_step, parse_step
from clusterproof_store.transitions.methods import LeasedTransitions, Transitions
from clusterproof_store.transitions.script import REJECTIONS, SCRIPT_SOURCE

# Each Lua table of transitions, and the class that declares them.
INTERFACES = {"transitions": Transitions, "leased": LeasedTransitions}


def get_methods(cls):
    members = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


@pytest.mark.parametrize("table", INTERFACES)
def test_python_methods_match_lua_transitions(table):
    lua_names = re.findall(rf"^function {table}\.(\w+)\(", SCRIPT_SOURCE, re.MULTILINE)
    assert sorted(lua_names) == sorted(get_methods(INTERFACES[table]))


def test_python_parameters_match_the_arguments_that_lua_reads():
    methods = [method for cls in INTERFACES.values() for method in get_methods(cls).values()]
    parameters = {name for method in methods for name in inspect.signature(method).parameters}
    assert set(re.findall(r"\bargs\.(\w+)", SCRIPT_SOURCE)) == parameters - {"self"} | {"format"}


def test_every_rejection_code_has_an_exception():
    find_rejection = re.search(r"function find_rejection.*?\nend", SCRIPT_SOURCE, re.DOTALL)[0]
    codes = re.findall(r"reject\('(\w+)'", SCRIPT_SOURCE)
    assert {*codes, *re.findall(r"return '(\w+)'", find_rejection)} == set(REJECTIONS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("0", StageStep(0)), ("2.70", ShardStep(2, 70)), ("render-html", RenderStep("render-html"))],
)
def test_step_name_is_parsed_into_its_type(name, expected):
    assert (type(parse_step(name)), parse_step(name)) == (type(expected), expected)


def test_report_does_not_share_a_render_step_with_the_figures():
    assert get_render_step("figures/a.b.svg") == get_render_step("pca.svg")
    assert get_render_step("pca.svg") != get_render_step("report.html")
