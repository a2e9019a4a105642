"""Whether this host can run the embedded node."""

import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

from devkit.core import paths
from devkit.core.units import GIB, show_bytes
from devkit.model.findings import Finding
from devkit.providers.base import LocalCluster
from devkit.providers.embedded.node import linux
from devkit.system import host, programs

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
LEAST_MEMORY, AMPLE_MEMORY = 6 * GIB, 11 * GIB
LEAST_DISK = GIB


def examine(cluster: LocalCluster) -> list[Finding]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        here = f"{platform.system()} on {platform.machine()}"
        return [
            Finding(
                "system", "error", f"embedded needs Linux on x86-64, and this is {here}", "use such a host"
            )
        ]
    return [_user_namespaces(), _shell(), _memory(), _disk()]


def proxy_mode() -> str | None:
    """How kube-proxy can run here, if at all."""
    modes = {"nft": "nftables", "iptables": "iptables"}
    return next((mode for program, mode in modes.items() if shutil.which(program, path=SYSTEM_PATH)), None)


def can_have_egress() -> bool:
    glibc = tuple(int(part) for part in platform.libc_ver()[1].split(".") if part)
    return os.access("/dev/net/tun", os.R_OK | os.W_OK) and glibc >= (2, 34)


def _user_namespaces() -> Finding:
    try:
        programs.run([sys.executable, "-I", "-S", linux.__file__], timeout=30)
    except programs.ProgramFailed as error:
        cause, fix = _why_no_namespaces()
        return Finding("user namespaces", "error", f"{cause} ({error.output.strip()})", fix)
    return Finding("user namespaces", "ok", "user namespaces are allowed")


def _why_no_namespaces() -> tuple[str, str]:
    for name, value in (("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)):
        if host.sysctl(name) == "0":
            return f"user namespaces are switched off by {name}", f"sudo sysctl -w {name}={value}"
    if host.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
        python = Path(sys.executable).resolve()
        profile = f'abi <abi/4.0>,\nprofile devkit "{python}" flags=(unconfined) {{ userns, }}'
        return (
            "AppArmor withholds user namespaces from devkit",
            f"echo {shlex.quote(profile)} | sudo tee /etc/apparmor.d/devkit"
            " && sudo apparmor_parser -r /etc/apparmor.d/devkit",
        )
    return (
        "user namespaces are not allowed here",
        "in a container, start it with --privileged; otherwise ask the administrator to allow them",
    )


def _shell() -> Finding:
    if Path("/bin/bash").exists() and shutil.which("sleep", path=SYSTEM_PATH):
        return Finding("bash", "ok", "pods can borrow the host's bash")
    return Finding(
        "bash", "error", "pods borrow /bin/bash and sleep from the host", "install bash and coreutils"
    )


def _memory() -> Finding:
    detail = f"the host has {show_bytes(host.memory())} of memory"
    if host.memory() < LEAST_MEMORY:
        needed = show_bytes(LEAST_MEMORY)
        return Finding("memory", "error", f"{detail}, and one job needs {needed}", "use a larger machine")
    if host.memory() < AMPLE_MEMORY:
        return Finding("memory", "warning", f"{detail}, too little for two jobs at once", "run one at a time")
    return Finding("memory", "ok", detail)


def _disk() -> Finding:
    free = host.free_disk(paths.home())
    detail = f"the disk of {paths.home()} has {show_bytes(free)} free"
    if free < LEAST_DISK:
        fix = "free some space, or point DEVKIT_HOME at a larger disk"
        return Finding("disk", "error", f"{detail}, and a cluster needs {show_bytes(LEAST_DISK)}", fix)
    return Finding("disk", "ok", detail)
