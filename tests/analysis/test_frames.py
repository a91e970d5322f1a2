"""The quick helpers for tables give what pandas' own calls give."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pytest_selfrec.stats.frames import constant, distinct, groups, plain_strings, records

ROWS = st.lists(
    st.tuples(st.sampled_from([None, "a", "b"]), st.booleans(), st.integers(-2, 2)),
    min_size=1,
    max_size=60,
)


def frame_of(rows):
    return pd.DataFrame(rows, columns=["name", "flag", "count"]).astype({"name": "category"})


@given(ROWS, st.sampled_from([["name"], ["flag", "name"], ["count", "flag", "name"]]))
def test_rows_share_a_group_only_if_they_are_alike_missing_values_too(rows, columns):
    frame = frame_of(rows)
    group, first = groups(frame, columns)
    theirs = frame.groupby(columns, dropna=False, observed=True).ngroup().to_numpy()
    assert np.array_equal(group[:, None] == group, theirs[:, None] == theirs)
    assert sorted(first) == frame.drop_duplicates(columns).index.tolist()
    assert group[first].tolist() == list(range(len(first)))


@given(ROWS)
def test_distinct_cells_come_in_the_order_of_their_rows(rows):
    expected = list(dict.fromkeys(row[1:] for row in rows))
    assert distinct(frame_of(rows), ["flag", "count"]) == expected


@given(ROWS)
def test_records_hold_pythons_own_values_as_those_of_pandas_do(rows):
    frame = frame_of(rows).assign(share=0.5, text="x")
    frame["mixed"] = pd.Series([np.True_, np.nan, np.int64(2)] * 20, dtype=object)
    assert repr(records(frame)) == repr(frame.to_dict("records"))


def test_a_type_that_was_shared_among_plain_strings_is_not_handed_out_afterwards():
    with plain_strings():
        constant("only here", 1)
    ours, theirs = pd.Series(constant("only here", 1)), pd.Series(["only here"], dtype="category")
    assert pd.concat([ours, theirs]).dtype == "category"
