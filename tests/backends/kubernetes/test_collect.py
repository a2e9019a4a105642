"""When a run is over, decided from RayJob statuses held in memory."""

import json

import pytest

from devkit.backends.kubernetes import collect
from devkit.jobs.run import Record, Run


class OneRayJob:
    """Stands in for an API server that holds one RayJob."""

    def __init__(self, state, *, uid="ours", **status):
        self.rayjob = {"metadata": {"uid": uid}, "status": {"jobDeploymentStatus": state, **status}}

    def find(self, kind, name, namespace):
        return self.rayjob if kind == "RayJob" else None

    def each(self, kind, namespace, labels=None):
        return []

    def delete(self, kind, name, namespace):
        self.rayjob = None


def run_with(*endings):
    run = Run.create(Record("job", "default", "team-a", {}, [], 1, True, uid="ours"), {})
    for number, ending in enumerate(endings, 1):
        record = {"number": number, "started": 1, "updated": 2, **ending}
        run.log(number).with_suffix(".json").write_text(json.dumps(record))
    return run


@pytest.mark.parametrize(
    ("kube", "attempts", "expected", "deleted"),
    [
        (OneRayJob("Running"), [{}], None, False),
        (OneRayJob("Running"), [{"exit_code": 0}], "succeeded", False),
        (OneRayJob("Failed"), [{}], "failed", False),
        (OneRayJob("Running", uid="a namesake"), [], "cancelled", False),
        (OneRayJob("Initializing", failed=2), [], None, False),
        (OneRayJob("Initializing", failed=3), [], "failed", True),
        (OneRayJob("Initializing", failed=3), [{"interrupted": True}] * 3, None, False),
    ],
)
def test_how_a_run_ends(kube, attempts, expected, deleted):
    outcome = collect.refresh(kube, run_with(*attempts))
    assert (outcome and outcome.outcome, kube.rayjob is None) == (expected, deleted)


@pytest.mark.parametrize(("ending", "expected"), [({}, "cancelled"), ({"exit_code": 0}, "succeeded")])
def test_cancel_ends_only_a_run_that_is_active(ending, expected):
    kube = OneRayJob("Running")
    assert collect.cancel(kube, run_with(ending), "by hand").outcome == expected
    assert (kube.rayjob is None) == (expected == "cancelled")
