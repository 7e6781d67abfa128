import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.canonical import canonical
from nbgate.core.errors import BadInput
from nbgate.core.values import edits, trees
from nbgate.core.values.diff import describe, diff, outside
from nbgate.core.values.keypaths import parse_pattern
from nbgate.core.values.masking import Masker
from nbgate.core.values.text import show

KEYS = st.one_of(st.text(max_size=3), st.integers(0, 3), st.just("$type"), st.tuples(st.integers(0, 2)))
LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary()),
    *(st.dates(), st.datetimes(), st.timedeltas(), st.uuids(), st.sets(st.integers(0, 5))),
)
DATA = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


def restored(value):
    return trees.decode(trees.load(trees.dump(trees.encode(value))))


def changes(before, after):
    return diff(trees.encode(before), trees.encode(after), ("s",))


@given(DATA)
def test_plain_data_restores_exactly(value):
    assert restored(value) == value
    assert json.dumps(trees.encode(restored(value))) == json.dumps(trees.encode(value))
    assert show(trees.encode(value))


@given(DATA, DATA)
def test_the_diff_is_empty_exactly_when_the_digests_agree(before, after):
    same = trees.tree_digest(trees.encode(before)) == trees.tree_digest(trees.encode(after))
    assert same == (not describe(changes(before, after)))


@given(
    st.recursive(
        st.text() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abc_", max_size=3), inner),
        max_leaves=8,
    )
)
def test_canonical_json_is_rfc_8785(record):
    assert canonical(record) == rfc8785.dumps(record)


def test_order_of_keys_does_not_count_and_types_do():
    assert not changes({"a": 1, "b": {1: 2, 3: 4}}, {"b": {3: 4, 1: 2}, "a": 1})
    assert describe(changes([1, 1, float("nan")], [1.0, True, float("nan")])) == ("~ s.0: 1 → 1.0", "~ s.1: 1 → True")


def test_a_dataframe_restores_with_its_types():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], dtype="Int64"),
            "x": [0.1, np.nan],
            "at": pd.to_datetime(["2024-01-01 10:00", None]).tz_localize("Europe/Paris"),
            "kind": pd.Categorical(["b", "a"], ["b", "a", "c"], ordered=True),
            "any": [Decimal("1.10"), {"k": Path("p"), "d": dt.date(2024, 1, 2)}],
        },
        index=pd.MultiIndex.from_tuples([("eu", 1), ("us", 2)], names=["region", "id"]),
    )
    pd.testing.assert_frame_equal(restored(frame), frame)
    pd.testing.assert_series_equal(restored(frame["x"]), frame["x"])


def test_diffs_read_well():
    assert describe(changes({"a": {"x.y": 1, "gone": 2}, "l": [1, 2]}, {"a": {"x.y": 3}, "l": [0, 1, 2]})) == (
        '~ s.a."x.y": 1 → 3',
        "- s.a.gone: 2",
        "+ s.l.0: 0",
    )
    assert describe(changes("a\nb\n", "a\nc\n"))[2:5] == ("  a", "- b", "+ c")
    before = pd.DataFrame({"cents": [5, 6]}, index=["mug", "pot"])
    after = pd.DataFrame({"cents": [7, 1]}, index=["pot", "cup"])
    assert describe(changes(before, after)) == (
        "~ s.cents[pot]: 6 → 7",
        "- s[mug]: {'cents': 5}",
        "+ s[cup]: {'cents': 1}",
    )


@pytest.mark.parametrize(
    ("before", "after", "footprint", "strays"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 2}, "s.a", ["s.b"]),
        ({}, {"a": {"b": 1}}, "s.a.b", []),
        ({}, {"a": {"b": 1, "c": 2}}, "s.a.b", ["s.a.c"]),
        ({"a": {"b": 1}}, {"a": 5}, "s.a.b", ["s.a"]),
        ([{"n": 1, "m": 1}], [{"n": 2, "m": 2}], "s.*.n", ["s.0.m"]),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [2, 3]}), "s.a", ["s.[1]"]),
    ],
)
def test_the_footprint(before, after, footprint, strays):
    assert [".".join(change.path) for change in outside(changes(before, after), [parse_pattern(footprint)])] == strays


def test_ignored_paths_are_dropped():
    tree = trees.encode({"items": [{"at": 1, "n": 2}], "a": {"x.y": 1, "z": 2}})
    patterns = [parse_pattern("items.*.at"), parse_pattern('a."x.y"')]
    assert trees.without(tree, patterns) == {"items": [{"n": 2}], "a": {"z": 2}}


def test_what_is_not_plain_data_is_named():
    endless = []
    endless.append(endless)
    with pytest.raises(BadInput, match="contains itself"):
        trees.encode(endless)
    with pytest.raises(BadInput, match="holds a generator"):
        trees.encode({"a": (n for n in ())})


def long_frame(rows=1500):
    keys = range(rows)
    columns = {"n": keys, "x": [k / 2 if k % 7 else None for k in keys], "s": [f"a|{k}" for k in keys]}
    columns |= {"t": pd.date_range("2020-01-01", periods=rows, freq="s"), "b": [k % 2 == 0 for k in keys]}
    return pd.DataFrame(columns | {"gaps": [None if k % 5 else "v" for k in keys]}, index=pd.Index(keys, name="id") * 2)


def test_a_long_frame_is_packed_and_restores_exactly():
    tree = trees.load(trees.dump(trees.encode(long_frame())))
    assert [trees.tag_of(column["values"]) for column in tree["value"]["columns"]][:3] == ["numbers"] * 2 + ["texts"]
    pd.testing.assert_frame_equal(trees.decode(tree), long_frame(), check_index_type=False)
    assert "(1,500 rows, 6 columns)" in show(tree)


@pytest.mark.parametrize("rows", [20, 1000, 1500])
def test_long_and_short_frames_differ_in_the_same_way(rows):
    old, new = long_frame(rows), long_frame(rows).drop(index=4)
    new.loc[6, ["n", "s", "gaps"]] = [-1, "b", "w"]
    found = diff(trees.encode(old), trees.encode(new), ("f",))
    assert describe(found)[:3] == ("~ f.n[6]: 3 → -1", "~ f.s[6]: 'a|3' → 'b'", "~ f.gaps[6]: nan → 'w'")
    assert [change.path for change in found[3:]] == [("f", "[4]")]
    assert diff(trees.encode(old), trees.encode(long_frame(rows)), ("f",)) == []


@given(st.dictionaries(st.sampled_from([0, 1, 2, 500, 998, 999]), st.text("ab|é🚀\ud83d\n", max_size=3)))
def test_a_packed_text_column_differs_exactly_where_it_was_edited(edits):
    old = [["", "a", "ab", "é"][row % 4] for row in range(1000)]
    new = [edits.get(row, text) for row, text in enumerate(old)]
    found = diff(*(trees.encode(pd.DataFrame({"s": texts}, dtype=object)) for texts in (old, new)), ("f",))
    edited = [(f"[{row}]", old[row], new[row]) for row in sorted(edits) if old[row] != new[row]]
    assert [(change.path[-1], change.before, change.after) for change in found] == edited


def test_a_secret_in_a_packed_column_is_masked():
    masker, frame = Masker(), long_frame()
    masker.add("token", "hunter2-hunter2")
    frame.loc[2, "s"] = "is hunter2-hunter2"
    masked = trees.decode(masker.mask_data(trees.encode(frame)))
    assert "hunter2" not in masked.loc[2, "s"]
    assert masked.loc[4, "s"] == "a|2"


def test_a_footprint_may_reach_into_a_secret_that_is_one_digest():
    change = diff(f"<secret {'a' * 16}>", f"<secret {'b' * 16}>", ("big",))
    assert (outside(change, [("big", "n")]), outside(change, [("other", "n")])) == ([], change)


SMALL = st.recursive(
    st.sampled_from([1, 2, "a", "a\nb", "b\na", "b", None]) | st.sets(st.integers(0, 2)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


def edits_of(before, after):
    return edits.edits(before, after, ("s",), lambda name: [before, after])


@given(SMALL, SMALL, SMALL)
def test_where_nobody_else_has_acted_every_difference_is_one_s_own(first, second, third):
    before, between, after = (trees.encode(value) for value in (first, second, third))
    own = edits.total([*edits_of(before, between), *edits_of(between, after)])
    assert edits.not_caused_by(own, edits.total(edits_of(before, after))) == set()


@given(st.permutations(range(6)), st.integers(0, 3), st.integers(0, 4))
def test_an_item_that_someone_else_has_put_into_a_list_is_not_one_s_own(items, mine_at, theirs_at):
    before, mine, theirs = items[:3], items[3], items[4]
    changed = [*before[:mine_at], mine, *before[mine_at:]]
    shared = [*changed[:theirs_at], theirs, *changed[theirs_at:]]
    undone = [item for item in shared if item != mine]
    for end, excused in ((undone, {("s",)}), (shared, set())):
        own = edits.total([*edits_of(before, changed), *edits_of(shared, end)])
        assert edits.not_caused_by(own, edits.total(edits_of(before, end))) == excused
