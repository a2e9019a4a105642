"""The submitter's OTEL_* settings go with the job. Those that hold a login go as a secret."""

import re

from devkit.core import scope
from devkit.core.errors import UsageError
from devkit.jobs.spec import JobSpec

_WITH_LOGIN = re.compile(r"://[^/]*@|://.*\?")


def passed_on(spec: JobSpec, name: str) -> JobSpec:
    """Add the submitter's OTEL_* variables to the job, except for any that it sets itself."""
    exposed = [key for key, value in spec.env.items() if _is_secret(key, value)]
    if exposed:
        raise UsageError(
            f"{exposed[0]} may hold a login, and a job's `env` is saved with the run",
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


def logins(spec: JobSpec, job: str) -> dict[str, str]:
    """What that secret is to hold, for a spec from `passed_on`. It is never printed or saved."""
    keys = [secret.key for secret in spec.secrets() if secret.name == secret_name(job) and secret.key]
    return {key: scope.current().variables[key] for key in keys}


def _is_secret(key: str, value: str) -> bool:
    if not key.startswith("OTEL_"):
        return False
    return key.endswith(("_HEADERS", "_PASSWORD", "_TOKEN")) or bool(_WITH_LOGIN.search(value))
