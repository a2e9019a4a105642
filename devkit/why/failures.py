"""What a failure means. Live pods and finished runs are both explained from here, so add a cause here."""

import re
from dataclasses import dataclass

from devkit.core.diagnosis import Diagnosis, Reason, one_line

KILLED = 137  # the exit code after SIGKILL
HOST_MEMORY_LOW = "HostMemoryLow"  # the reason of the event by which the embedded node says it ended a pod


@dataclass(frozen=True)
class KnownError:
    """An error whose own words do not lead to its cause."""

    pattern: str  # searched for in the end of the output, in any case
    reason: Reason
    meaning: str
    fix: str
    about_gpus: bool = False


KNOWN_ERRORS = (
    KnownError(
        pattern=r"Failed to initialize NVML: Unknown Error",
        reason="gpu-lost",
        meaning="it lost its GPUs, as containers do when systemd reloads and /dev/char lacks NVIDIA's links",
        fix="run `nvidia-ctk system create-dev-char-symlinks --create-all` on the host, and recreate the pod",
        about_gpus=True,
    ),
    KnownError(
        pattern=r"(inotify|watcher).*too many open files",
        reason="inotify",
        meaning="the host has run out of inotify instances, which `ulimit -n` does not govern",
        fix="run `sysctl fs.inotify.max_user_instances=512` on the host",
    ),
    KnownError(
        pattern=r"object store size.*exceeds /dev/shm",
        reason="shared-memory",
        meaning="Ray's object store is larger than /dev/shm",
        fix="lower object-store-memory, or raise the memory limit or the sizeLimit of the volume at /dev/shm",
    ),
    KnownError(
        pattern=r"shm.*No space left on device|No space left on device.*shm|insufficient shared memory"
        r"|Error while creating shared memory segment",
        reason="shared-memory",
        meaning="/dev/shm is full; unless a volume is mounted there, it has 64 MB",
        fix="mount an emptyDir with `medium: Memory` at /dev/shm, or raise its sizeLimit",
    ),
    KnownError(
        pattern=r"CUDA (error: )?out of memory|CUBLAS_STATUS_ALLOC_FAILED",
        reason="memory",
        meaning="it ran out of GPU memory",
        fix="lower the batch size or the sequence length, or use more GPUs;"
        " on a shared card, `nvidia-smi` shows whether another job holds the memory",
        about_gpus=True,
    ),
    KnownError(
        pattern=r"Duplicate GPU detected",
        reason="crashed",
        meaning="NCCL was given the same card twice, as happens with time slices",
        fix="use the gloo backend, or give each rank a card of its own",
    ),
    KnownError(
        pattern=r"invalid device ordinal",
        reason="crashed",
        meaning="it asked for a card that its pod does not have; time slices of one card count as one",
        fix="start one process for each card, or take the device LOCAL_RANK % torch.cuda.device_count()",
    ),
    KnownError(
        pattern=r"Failed to find C compiler",
        reason="crashed",
        meaning="Triton found no C compiler",
        fix="install gcc in the job's image, or on the host if the job runs in embedded's own image",
    ),
    KnownError(
        pattern=r"killed due to the node running low on memory",
        reason="memory",
        meaning="Ray ended a task, because its pod was running out of memory",
        fix="raise the memory limit of the pods, or run fewer tasks in each",
    ),
)


def known_error(cause: str, output: str) -> Diagnosis | None:
    """Add to `cause` the meaning of a well-known error, if the output has one."""
    for error in KNOWN_ERRORS:
        if re.search(error.pattern, output, re.IGNORECASE):
            return Diagnosis(error.reason, f"{cause}: {error.meaning}", error.fix, error.about_gpus)
    return None


def by_output(cause: str, output: str, fix: str) -> Diagnosis:
    """Add to `cause` the meaning of a well-known error in the output, or else the output's last line."""
    known = known_error(cause, output)
    if known:
        return known
    last_line = one_line(output.strip().rpartition("\n")[2])
    return Diagnosis("crashed", f"{cause}: {last_line}" if last_line else cause, fix)


def host_memory_low(cause: str) -> Diagnosis:
    """The diagnosis of a job that the node ended to keep the host from running out of memory."""
    return Diagnosis("memory", cause, "free memory on the host, or make the job use less")
