"""The submitter's OTEL_* settings go with the job. Those that hold a login go by way of a Secret."""

import os
import re

from devkit.backends.kubernetes.raypods import Job
from devkit.clusters.builders import metadata
from devkit.core.errors import UsageError
from devkit.core.objects import RUN_LABEL, Obj
from devkit.jobs.spec import JobSpec

_WITH_LOGIN = re.compile(r"://[^/]*@|://.*\?")
_LOOPBACK = re.compile(r"://(localhost|127\.[\d.]+|\[::1\])(:|/|$)")


def passed_on(spec: JobSpec, name: str) -> JobSpec:
    """The job with those settings, except for any that it sets itself."""
    for variable in (key for key, value in spec.env.items() if _is_secret(key, value)):
        raise UsageError(
            f"{variable} may hold a login, and a job's `env` is saved with the run",
            fix="export it in your shell, and devkit passes it by way of a Secret",
        )
    taken = {*spec.env, *(variable for _, variable, _ in spec.secrets())}
    settings = {
        key: value
        for key, value in sorted(os.environ.items())
        if re.fullmatch(r"OTEL_\w+", key) and value and key not in taken
    }
    hidden = [key for key, value in settings.items() if _is_secret(key, value)]
    env = {key: value for key, value in settings.items() if key not in hidden}
    references = [f"{key}={secret_name(name)}:{key}" for key in hidden]
    return spec.model_copy(update={"env": env | spec.env, "secret": [*spec.secret, *references]})


def secret_name(job: str) -> str:
    return f"{job}-devkit-otel"


def secrets(job: Job) -> list[Obj]:
    """The Secret, if one is needed. It is sent to the cluster, and never printed or saved."""
    name = secret_name(job.name)
    values = {key: os.environ[key] for secret, _, key in job.spec.secrets() if secret == name and key}
    named = metadata(name, job.namespace, {RUN_LABEL: job.name})
    return [{"apiVersion": "v1", "kind": "Secret", "metadata": named, "stringData": values}] if values else []


def caveats(job: Job) -> list[str]:
    return [
        f"{key} names loopback, which in a pod is the pod itself; give an address that pods can reach"
        for key, value in job.spec.env.items()
        if key.startswith("OTEL_") and key.endswith("_ENDPOINT") and _LOOPBACK.search(value)
    ]


def _is_secret(key: str, value: str) -> bool:
    return key.startswith("OTEL_") and bool(
        re.search("_(HEADERS|PASSWORD|TOKEN)$", key) or _WITH_LOGIN.search(value)
    )
