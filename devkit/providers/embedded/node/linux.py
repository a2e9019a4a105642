"""The few system calls that Python 3.10 lacks.

Run as a program, it tries what the node needs of the kernel, and exits with the reason if that fails.
"""

import ctypes
import os
import sys
from pathlib import Path

RDONLY, NOSUID, NODEV, NOEXEC, REMOUNT, BIND, REC = 1, 2, 4, 8, 32, 4096, 16384
SLAVE, SHARED = 1 << 19, 1 << 20

_NAMESPACES = {
    "mount": 1 << 17,
    "uts": 1 << 26,
    "ipc": 1 << 27,
    "user": 1 << 28,
    "pid": 1 << 29,
    "net": 1 << 30,
}
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_PR_SET_CHILD_SUBREAPER = 36


def unshare() -> None:
    """Become root of new namespaces. The next child is process 1 in them."""
    uid, gid = os.geteuid(), os.getegid()
    _call("unshare", sum(_NAMESPACES.values()))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    Path("/proc/self/gid_map").write_text(f"0 {gid} 1")


def mount(source: str | Path, target: str | Path, flags: int, kind: str = "") -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)


def mount_proc(target: str | Path) -> None:
    mount("proc", target, NOSUID | NODEV | NOEXEC, "proc")


def make_read_only(target: str | Path) -> None:
    locked = os.statvfs(target).f_flag & (NOSUID | NODEV | NOEXEC)  # a remount may not drop these
    mount("", target, REMOUNT | BIND | RDONLY | locked)


def pivot_root(new: Path, old: Path) -> None:
    _call("syscall", ctypes.c_long(_PIVOT_ROOT[os.uname().machine]), os.fsencode(new), os.fsencode(old))
    os.chdir("/")


def adopt_orphans() -> None:
    _call("prctl", _PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _call(name: str, *args: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    try:
        unshare()
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        mount_proc("/proc")  # AppArmor may grant the namespaces and then withhold their rights
    except OSError as error:
        sys.exit(error.strerror)
