import codecs
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devkit.core.documents import MAX_BYTES, DocumentError, decode, dump, line_of, parse

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["2e-5", "y", "0o17", "12:30"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2e-5", 2e-5),
        ("y", True),
        ("N", False),
        ("0o17", 15),
        ("12:30", "12:30"),
        ("2026-01-02", "2026-01-02"),
    ],
)
def test_scalars_are_read_as_kubernetes_reads_them(text, value):
    assert parse(f"key: {text}", "f") == [{"key": value}]


def test_keys_are_text():
    assert parse("{1: a, y: b, <<: {2: c}}", "f") == [{"1": "a", "y": "b", "2": "c"}]


@given(VALUES)
def test_what_is_written_is_read_back(value):
    assert parse(dump({"key": value}), "f") == [{"key": value}]


@given(VALUES, st.sampled_from([None, 2, "\t"]))
def test_json_is_read_as_json(value, indent):
    assert parse(json.dumps({"key": value}, indent=indent), "f") == [{"key": value}]


def test_a_series_of_json_values_keeps_its_lines():
    first, second = parse('\n\t{\n\t"a": 1\n}\n\n{"b":\t2}\n', "f")
    assert (line_of(first, "a"), line_of(second, "b")) == (3, 6)


def test_line_of_goes_as_far_as_it_can():
    [document] = parse("a:\n  - b: 1\n  - c: 2\n    d: |\n      one\n      two\n", "f")
    assert line_of(document, "a", 1, "c") == 3
    assert line_of(document, "a", 1, "absent") == 3
    assert line_of(document, "a", 1, "d", 2) == 6
    assert line_of({"a": 1}, "a") == 0


@pytest.mark.parametrize("raw", [codecs.BOM_UTF8 + b"a: 1\r\n", "a: 1\r\n".encode("utf-16")])
def test_files_from_windows(raw):
    assert decode(io.BytesIO(raw), "f") == "a: 1\n"


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("a: 1\na: 2", "f:2: .*appears twice"),
        ("a:\n\tb: 1", "f:2: a tab"),
        ("a: 1\nb: {{ .Values.b }}", "f:2: this is a template"),
        ("a: 1\nb: \x1b", "f:2: not valid YAML"),
        ("```yaml\na: 1\n```", "f:1: .*code fence"),
        ("a: 1\nb:\xa02\nc: 3", "f:2: .*no-break space"),
        ("a:\xa01\nb: 2", "f:1: .*no-break space"),
        ("a: !!bool maybe", "not valid YAML"),
        ("[" * 101 + "]" * 101, "nested deeper"),
        ("a: &a [*a]", "aliases"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, refusal):
    with pytest.raises(DocumentError, match=refusal):
        parse(text, "f")


def test_a_huge_file_is_refused():
    with pytest.raises(DocumentError, match="over 16 MiB"):
        decode(io.BytesIO(b" " * (MAX_BYTES + 1)), "f")
