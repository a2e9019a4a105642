import codecs
from pathlib import Path

import pytest

from devkit.core import settings
from devkit.core.errors import UsageError


def test_a_flag_beats_a_variable_which_beats_the_file(monkeypatch):
    Path("devkit.yaml").write_text("gpus: 3\ncluster: filed\n")
    assert settings.load().gpus == 3
    monkeypatch.setenv("DEVKIT_GPUS", "4")
    assert settings.load(gpus=None).gpus == 4
    assert (settings.load(gpus=0).gpus, settings.load().cluster) == (0, "filed")


@pytest.mark.parametrize(
    "saved",
    [
        b"gpus: 3\r\n",
        codecs.BOM_UTF8 + b"gpus: 3",
        "gpus: 3\r\n".encode("utf-16"),
        b"---\n# mine\n---\ngpus: 3\n---\n",
    ],
)
def test_the_file_is_read_as_people_save_it(saved):
    Path("devkit.yaml").write_bytes(saved)
    assert settings.load().gpus == 3


@pytest.mark.parametrize(
    ("text", "problem", "fix"),
    [
        ("cluster: a\ngpsu: 2", "devkit.yaml:2: gpsu is not a setting", "'gpus'"),
        ("gpus: many", "devkit.yaml:1: gpus cannot be 'many'", "a whole number"),
        ("gpus: true", "gpus cannot be True", "number"),
        ("reserve_memory: 2GB", "cannot be '2GB'", "16Gi"),
        ("cluster: ../x", "cannot name a cluster", "lower-case"),
        ("mirror: https://mirror.example", "mirror cannot be", "no scheme"),
        ("mirror: mirror.example/Team", "mirror cannot be", "lower case"),
        ("mirror: localhost:70000", "mirror cannot be", "65535"),
        ("- gpus", "not one mapping", "key: value"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(text, problem, fix):
    Path("devkit.yaml").write_text(text)
    with pytest.raises(UsageError, match=problem) as refusal:
        settings.load()
    assert fix in refusal.value.fix


def test_user_becomes_a_name_that_kubernetes_accepts(monkeypatch):
    monkeypatch.setenv("LOGNAME", "Ada.Lovelace_")
    Path("devkit.yaml").write_text("cluster: ${user}-dev")
    assert settings.load().cluster == "ada-lovelace-dev"


def test_the_count_of_a_jobs_workers_is_not_the_count_of_kinds(monkeypatch):
    monkeypatch.setenv("DEVKIT_WORKERS", "3")
    assert settings.load(provider="kind").workers == 3
    monkeypatch.setenv("DEVKIT_WORKERS", "16")
    assert settings.load().workers is None
    monkeypatch.setenv("DEVKIT_RUN", "job")
    assert settings.load(provider="kind").workers is None
