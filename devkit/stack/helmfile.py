"""Runs the real helmfile on helmfile.yaml, against one named context."""

import json
import tempfile
from pathlib import Path
from typing import Any

from devkit.core import paths
from devkit.system import clients, programs
from devkit.system.api import Api


def sync(api: Api, environment: str, values: dict[str, Any]) -> None:
    """Install or upgrade every release that `environment` switches on. `values` override its own."""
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
        programs.run(
            [clients.program("helmfile"), *(f"{k}={v}" for k, v in options.items()), "sync", "--skip-deps"],
            env={"KUBECONFIG": api.kubeconfig, **dict.fromkeys(homes, scratch)},
            cwd=paths.SHIPPED,
            timeout=600,
        )
