import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gym_lstd.redaction import HIDDEN, public_kwargs, without_secrets


def test_short_values_are_kept():
    kwargs = {"slippery": False, "map": "8x8", "g": -9.81, "n": 10_000, "goal": (3, [None, 1e-7])}
    assert public_kwargs(kwargs) == kwargs
    assert public_kwargs({"at": np.array([1, 2])}) == {"at": [1, 2]}


def test_all_else_is_hidden_whatever_its_name():
    kwargs = {
        "pin": 4821,
        "colour": "hunter2",
        "client": object(),
        "by_key": {"sk-1234": 1},
        "raw": b"abcdef",
    }
    assert public_kwargs(kwargs) == dict.fromkeys(kwargs, HIDDEN)


@given(st.text(min_size=2), st.sampled_from([lambda s: s, lambda s: [(1, s)], lambda s: {"a": {"b": s}}]))
def test_a_secret_survives_at_no_depth_and_in_no_message(text, nest):
    kwargs = {"anything": nest(f"horse{text}7")}
    assert "horse" not in str(public_kwargs(kwargs))
    assert "horse" not in without_secrets(f"Failed with {kwargs}, at horse{text}7.", kwargs)


def test_urls():
    url = "postgres://ann:p@ss-word@db.example/orders?token=abcd1234&n=1"
    assert without_secrets(f"No data at {url}") == "No data at postgres://<hidden>@db.example/orders?<hidden>"
    assert without_secrets("p@ss-word or abcd1234 is wrong", {"db": url}) == "<hidden> or <hidden> is wrong"


def test_a_short_value_does_not_eat_other_words():
    assert without_secrets("hard is hardly a mode", {"mode": "hard"}) == "<hidden> is hardly a mode"
