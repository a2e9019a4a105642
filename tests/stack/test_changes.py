from devkit.stack.changes import differences


def thing(kind="Deployment", metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": "x", **(metadata or {})}, **fields}


def test_bookkeeping_is_no_difference():
    live = {"uid": "1", "labels": {"app.kubernetes.io/managed-by": "Helm"}}
    assert differences(thing(metadata=live, status={"ready": 1}, size=2.0), thing(size=2)) == []


def test_an_item_inserted_in_a_named_list_is_the_only_difference():
    old = [{"name": "B", "value": "2"}]
    assert differences(thing(env=old), thing(env=[{"name": "A"}, *old])) == ['env[A].name: (unset) → "A"']


def test_items_of_one_name_are_told_apart():
    old, new = ([{"name": "A", "value": first}, {"name": "A", "value": 0}] for first in (1, 2))
    assert differences(thing(env=old), thing(env=new)) == ["env[0].value: 1 → 2"]


def test_a_secret_shows_which_keys_change_and_no_value():
    old, new = (
        thing("Secret", data={"a": "one\ntwo", "b": "x"}),
        thing("Secret", data={"a": "three\n", "c": "y"}),
    )
    assert differences(old, new) == ["data.a: (hidden)", "data.b: (hidden)", "data.c: (hidden)"]
