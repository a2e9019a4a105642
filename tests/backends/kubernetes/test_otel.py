"""What a job's manifests get of the submitter's OTEL_* settings, and of `--scrape`."""

import json

import pytest

HEADERS, ENDPOINT = "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_ENDPOINT"
SUBMIT = ["submit", "--dry-run", "--json", "--queue", "team-a", "--name", "job"]


def worker_env(done):
    (group,) = json.loads(done.stdout)["manifests"][0]["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    return {entry["name"]: entry for entry in group["template"]["spec"]["containers"][0]["env"]}


def test_settings_pass_through_unless_the_job_has_its_own(devkit):
    shell = {ENDPOINT: "http://collector:4318", "OTEL_SERVICE_NAME": "shell"}

    env = worker_env(devkit(*SUBMIT, "--env", "OTEL_SERVICE_NAME=flag", "--", "true", env=shell))

    assert (env[ENDPOINT]["value"], env["OTEL_SERVICE_NAME"]["value"]) == ("http://collector:4318", "flag")


@pytest.mark.parametrize(
    ("name", "value"), [(HEADERS, "key=hunter22"), (ENDPOINT, "https://me:hunter22@collector")]
)
def test_a_login_goes_by_reference_and_is_refused_in_env(devkit, name, value):
    done = devkit(*SUBMIT, "--", "true", env={name: value})
    refused = devkit(*SUBMIT, "--env", f"{name}={value}", "--", "true", code=2)

    assert worker_env(done)[name]["valueFrom"] == {"secretKeyRef": {"name": "job-devkit-otel", "key": name}}
    assert "export it" in refused.stderr
    assert "hunter22" not in done.stdout + done.stderr + refused.stderr


@pytest.mark.parametrize("endpoint", ["0", "70000", "host:80", "80/a b"])
def test_scrape_takes_a_port_and_a_path(devkit, endpoint):
    assert "PORT/PATH" in devkit(*SUBMIT, "--scrape", endpoint, "--", "true", code=2).stderr
