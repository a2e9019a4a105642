from pathlib import Path

import pytest

from devkit.core.errors import UsageError
from devkit.core.manifests import parse_manifests, read_manifests


def kinds(manifests):
    return [manifest.obj["kind"] for manifest in manifests]


@pytest.mark.parametrize(
    "text",
    [
        "---\nkind: A\n---\n---\nkind: B\n",
        "kind: List\nitems:\n- kind: A\n- {kind: List, items: [{kind: B}]}",
        '{"kind": "QueueList", "items": [{"kind": "A"}, {"kind": "B"}]}',
        '[{"kind": "A"}, {"kind": "B"}]',
        '{"kind": "A"}\n{"kind": "B"}',
    ],
)
def test_ways_to_hold_several_objects(text):
    assert kinds(parse_manifests(text, "f")) == ["A", "B"]


@pytest.mark.parametrize("text", ["", "# soon", "words", "replicas: 2", "kind: List\nitems: [3]"])
def test_what_is_no_object_is_refused(text):
    with pytest.raises(UsageError, match="Kubernetes object"):
        parse_manifests(text, "f")


def test_a_folder_gives_its_manifests_once_and_nothing_else():
    files = {"b.YML": "kind: B", "a/a.json": '{"kind": "A"}', "values.yaml": "x: 1", ".git/c.yaml": "kind: C"}
    for name, text in {**files, "notes.txt": "["}.items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).write_text(text)
    assert kinds(read_manifests([Path("d"), Path("d/b.YML")])) == ["A", "B"]


@pytest.mark.parametrize(("path", "refusal"), [("absent.yaml", "cannot read"), (".", "holds no")])
def test_nothing_to_read(path, refusal):
    with pytest.raises(UsageError, match=refusal):
        read_manifests([Path(path)])
