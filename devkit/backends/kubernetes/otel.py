"""The submitter's OTEL_* settings in a pod: the Secret for their logins, and addresses that cannot work."""

import re

from devkit.backends.kubernetes.raypods import Job
from devkit.core.objects import Obj
from devkit.jobs.collector import logins
from devkit.jobs.collector import passed_on as passed_on
from devkit.jobs.collector import secret_name as secret_name

_LOOPBACK = re.compile(r"://(localhost|127\.[\d.]+|\[::1\])(:|/|$)")


def secrets(job: Job) -> list[Obj]:
    """The Secret, if one is needed. It is sent to the cluster, and never printed or saved."""
    values = logins(job.spec, job.name)
    metadata = job.metadata(secret_name(job.name))
    return (
        [{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}] if values else []
    )


def caveats(job: Job) -> list[str]:
    """A warning for each collector's address that would not work from a pod."""
    return [
        f"{key} names loopback, which in a pod is the pod itself; give an address that pods can reach"
        for key, value in job.invocation.env.items()
        if key.startswith("OTEL_") and key.endswith("_ENDPOINT") and _LOOPBACK.search(value)
    ]
