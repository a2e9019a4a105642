"""Where the agent finds a job's files, and where it keeps its own."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from . import contract

ROOT_VARIABLE = "DEVKIT_JOB_ROOT"


@dataclass(frozen=True)
class Folders:
    """The folders of one job on one machine."""

    inputs: Path  # job.json, the code and the requirements
    secrets: Path
    run: Path  # the run's folder, or an empty one that stands in for it
    cache: Path  # outlives the job, if it exists
    scratch: Path  # shared only by the agent's processes on this machine

    @classmethod
    def under(cls, root: Path) -> Folders:
        """A pod's layout, moved below `root`. Jobs with different roots can share a machine."""

        def moved(folder: str) -> Path:
            return root / Path(folder).relative_to(contract.ROOT)

        return cls(
            inputs=moved(contract.INPUTS),
            secrets=moved(contract.SECRETS),
            run=moved(contract.RUN),
            cache=moved(contract.CACHE),
            scratch=root / "scratch",
        )

    @classmethod
    def in_a_pod(cls) -> Folders:
        """Where the host mounts them. The scratch folder is in /tmp, which any image lets its user write."""
        return replace(cls.under(Path(contract.ROOT)), scratch=Path("/tmp/devkit"))

    @classmethod
    def from_environment(cls) -> Folders:
        """Below $DEVKIT_JOB_ROOT if that is set, and otherwise those of a pod."""
        root = os.environ.get(ROOT_VARIABLE)
        return cls.under(Path(root).absolute()) if root else cls.in_a_pod()

    @property
    def logs(self) -> Path:
        return self.run / contract.LOGS

    @property
    def telemetry(self) -> Path:
        return self.run / contract.TELEMETRY

    @property
    def checkpoints(self) -> Path:
        return self.run / Path(contract.CHECKPOINTS).name

    @property
    def locks(self) -> Path:
        return self.run / Path(contract.LOCKS).name

    @property
    def ray_start_log(self) -> Path:
        return self.logs / contract.RAY_START_LOG

    @property
    def leaving_flag(self) -> Path:
        """A file that appears when the pod is told to stop."""
        return self.scratch / "leaving"

    @property
    def running_lock(self) -> Path:
        """A file that the runner keeps locked for the length of an attempt."""
        return self.scratch / "running"
