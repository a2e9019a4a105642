"""The submitter's OTEL_* settings go with the job. Those that hold a login go by way of a Secret."""

import re

from devkit.backends.kubernetes.raypods import Job
from devkit.core import scope
from devkit.core.errors import UsageError
from devkit.core.objects import Obj
from devkit.jobs.spec import JobSpec

_WITH_LOGIN = re.compile(r"://[^/]*@|://.*\?")
_LOOPBACK = re.compile(r"://(localhost|127\.[\d.]+|\[::1\])(:|/|$)")


def passed_on(spec: JobSpec, name: str) -> JobSpec:
    """Add the submitter's OTEL_* variables to the job, except for any that it sets itself."""
    logins = [key for key, value in spec.env.items() if _is_secret(key, value)]
    if logins:
        raise UsageError(
            f"{logins[0]} may hold a login, and a job's `env` is saved with the run",
            fix="export it in your shell, and devkit passes it by way of a Secret",
        )
    taken = {*spec.env, *(secret.variable for secret in spec.secrets())}
    settings = {
        key: value
        for key, value in sorted(scope.current().variables.items())
        if re.fullmatch(r"OTEL_\w+", key) and value and key not in taken
    }
    hidden = [key for key, value in settings.items() if _is_secret(key, value)]
    env = {key: value for key, value in settings.items() if key not in hidden}
    references = [f"{key}={secret_name(name)}:{key}" for key in hidden]
    return spec.model_copy(update={"env": env | spec.env, "secret": [*spec.secret, *references]})


def secret_name(job: str) -> str:
    """The Secret that holds those of a job's OTEL_* variables that may be logins."""
    return f"{job}-devkit-otel"


def secrets(job: Job) -> list[Obj]:
    """The Secret, if one is needed. It is sent to the cluster, and never printed or saved."""
    name = secret_name(job.name)
    variables = scope.current().variables
    keys = [secret.key for secret in job.invocation.secrets if secret.name == name and secret.key]
    if not keys:
        return []
    values = {key: variables[key] for key in keys}
    return [{"apiVersion": "v1", "kind": "Secret", "metadata": job.metadata(name), "stringData": values}]


def caveats(job: Job) -> list[str]:
    """A warning for each collector's address that would not work from a pod."""
    return [
        f"{key} names loopback, which in a pod is the pod itself; give an address that pods can reach"
        for key, value in job.invocation.env.items()
        if key.startswith("OTEL_") and key.endswith("_ENDPOINT") and _LOOPBACK.search(value)
    ]


def _is_secret(key: str, value: str) -> bool:
    if not key.startswith("OTEL_"):
        return False
    return key.endswith(("_HEADERS", "_PASSWORD", "_TOKEN")) or bool(_WITH_LOGIN.search(value))
