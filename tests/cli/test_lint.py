import json
from pathlib import Path

import yaml

CASES = Path(__file__).parents[1] / "cases" / "lint"
MANIFESTS = Path(__file__).parents[2] / "manifests"


def test_a_finding_has_a_place_a_cause_and_a_fix(devkit):
    done = devkit("lint", "-", stdin=(CASES / "01-unknown-queue.yaml").read_text(), code=1)
    assert done.stdout.splitlines() == [
        "<stdin>:66: error: RayJob 'sft-captions': queue 'visoin' does not exist [missing-queue]",
        "  fix: did you mean 'vision'?",
        "1 error in 4 objects.",
    ]


def test_a_warning_does_not_fail(devkit):
    case = CASES / "08-promised-twice.yaml"
    [finding] = json.loads(devkit("lint", case, "--json").stdout)["findings"]
    assert (finding["severity"], finding["file"], finding["line"]) == ("warning", str(case), 16)


def test_the_plugin_changes_the_verdict(devkit):
    devkit("lint", CASES / "11-default-submitter.yaml")
    assert (
        "K8sJobMode" in devkit("lint", CASES / "11-default-submitter.yaml", "--kuberay-plugin", code=1).stdout
    )


def test_a_json_list_is_checked_against_other_files(devkit):
    *queues, job = yaml.safe_load_all((CASES / "06-gang-too-big.yaml").read_text())
    Path("queues.json").write_text(json.dumps({"kind": "List", "items": queues}, indent="\t"))
    Path("[job].yaml").write_text(yaml.safe_dump(job))
    assert "not checked" in devkit("lint", "[job].yaml").stdout
    assert devkit("lint", ".", code=1).stdout.startswith("[job].yaml:5: error:")


def test_unreadable_input_is_bad_usage(devkit):
    assert "<stdin>:2: a tab" in devkit("lint", "-", stdin="a:\n\tb: 1", code=2).stderr


def test_the_shipped_manifests_are_clean(devkit):
    assert json.loads(devkit("lint", MANIFESTS, "--json").stdout)["findings"] == []


def test_an_ascii_locale_shows_any_name(devkit):
    text = (CASES / "01-unknown-queue.yaml").read_text().replace("visoin", '"vis\\u00efon"')
    assert r"vis\xefon" in devkit("lint", "-", stdin=text, env={"PYTHONIOENCODING": "ascii"}, code=1).stdout
