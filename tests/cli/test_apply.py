"""Bad input is refused before any cluster is asked."""

from pathlib import Path

import pytest

from devkit.clusters import builders
from devkit.core import documents, paths

APPLY = ("apply", "--env", "prod", "--context", "prod")


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (("apply", "--env", "prd", "--context", "prod"), "did you mean 'prod'?"),
        (("apply", "--env", "prod"), "--context"),
        ((*APPLY, "--prune"), "pass --queues FILE too"),
        ((*APPLY, "--queues", "absent.yaml"), "cannot read absent.yaml"),
        ((*APPLY, "--image", "my image"), "REGISTRY/NAME:TAG"),
        ((*APPLY, "--image", "train:1", "--only", "kyverno"), "add --only devkit-base"),
        (APPLY, "has no context 'prod'"),
    ],
)
def test_bad_usage(devkit, args, expected):
    assert expected in devkit(*args, code=2).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kyverno: {}\nprometeus: {}", "mine.yaml:2: prometeus is not a state value"),
        ("kai:\n  binder: {}", "go under kai.values"),
        ("kai: {enabled: 'true'}", "kai.enabled is not true or false"),
        ("kai: false", "kai is not a mapping"),
        ("mirror: oci://mirror.example", "with no scheme"),
        ("- kai", "is not one mapping"),
        ("", "holds no values"),
    ],
)
def test_values_that_helmfile_would_ignore(devkit, text, expected):
    Path("mine.yaml").write_text(text)
    assert expected in devkit(*APPLY, "--values", "mine.yaml", code=2).stderr


@pytest.mark.parametrize(
    ("obj", "code", "expected"),
    [
        (builders.queue("a", parentQueue="absent"), 1, "its parent 'absent' does not exist"),
        (builders.namespace("a"), 2, "queues.yaml:1: this 'Namespace' is not a Queue"),
    ],
)
def test_up_lints_the_queues_before_it_makes_anything(devkit, obj, code, expected):
    Path("queues.yaml").write_text(documents.dump(obj))
    assert expected in devkit("up", "--queues", "queues.yaml", code=code).stderr
    assert not paths.home().exists()
