"""Runs the real helmfile on helmfile.yaml, against one named context."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from devkit.core import paths
from devkit.system import clients, programs
from devkit.system.api import Api


def sync(api: Api, environment: str, values: dict[str, Any], only: Sequence[str] = ()) -> None:
    """Install or upgrade what `environment` switches on, or `only` those. `values` win over its own."""
    with tempfile.TemporaryDirectory(prefix="devkit-helmfile-") as folder:
        scratch = Path(folder)
        (scratch / "values.yaml").write_text(json.dumps(values))
        homes = [
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "HELMFILE_CACHE_HOME",
            "KUBECACHEDIR",
        ]
        options = {
            "--helm-binary": clients.program("helm"),
            "--environment": environment,
            "--kube-context": api.context,
            "--state-values-file": scratch / "values.yaml",
        }
        flags = [*(f"{k}={v}" for k, v in options.items()), *(f"--selector=name={name}" for name in only)]
        programs.run(
            [clients.program("helmfile"), *flags, "sync", "--skip-deps"],
            env={"KUBECONFIG": api.kubeconfig, **dict.fromkeys(homes, scratch)},
            cwd=paths.SHIPPED,
            timeout=600,
        )
