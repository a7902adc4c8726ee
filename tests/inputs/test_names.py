import pytest

from clusterproof.inputs.names import match_names


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("1A-ctl", "X1A.ctl"),
        ("WT 1", "wt_1"),
        ("KO1", "C:\\runs\\KO_1.sorted.bam"),
        ("liver-2", "star/liver-2Aligned.sortedByCoord.out.bam"),
        ("+/+ 1", "+/+_1"),
    ],
)
def test_names_mangled_by_tools_are_matched(name, target):
    assert match_names([name, "other"], ["other", target]) == {name: target, "other": "other"}


@pytest.mark.parametrize(
    ("names", "targets"),
    [
        (["1-12"], ["11-2"]),
        (["s1"], ["s01"]),
        (["CD4+ a", "CD4- a"], ["CD4..a"]),
        (["CD4+"], ["CD4-"]),
        (["a"], ["run1/a.bam", "run2/a.bam"]),
    ],
)
def test_ambiguous_or_distinct_names_are_not_matched(names, targets):
    assert match_names(names, targets) == {}
