"""Make the namespaces, give them a file tree and a network, and start the supervisor in them.

    python -m devkit.providers.embedded.node.enter ROOT API_SOCKET_FD

It prints the supervisor's process id once the network is ready, and exits.
"""

import ipaddress
import os
import socket
import sys
from pathlib import Path

from pyroute2 import IPRoute

from devkit.providers.embedded.node import layout, linux


def make_network() -> None:
    """Give the new namespace its host name, the pods' bridge, and its routes."""
    socket.sethostname(layout.NAME)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    for setting in Path("/proc/sys/net").glob("ipv6/conf/*/disable_ipv6"):
        setting.write_text("1")
    with IPRoute() as ip:
        ip.link("add", ifname=layout.BRIDGE, kind="bridge", address="02:00:0a:f4:00:01")
        (loopback,) = ip.link_lookup(ifname="lo")
        (bridge,) = ip.link_lookup(ifname=layout.BRIDGE)
        prefix = ipaddress.ip_network(layout.POD_NETWORK).prefixlen
        ip.addr("add", index=bridge, address=layout.ADDRESS, prefixlen=prefix)
        ip.addr("add", index=loopback, address=layout.API_SERVICE, prefixlen=32)  # works without kube-proxy
        for link in (loopback, bridge):
            ip.link("set", index=link, state="up")
        ip.route("add", dst=layout.SERVICE_NETWORK, oif=bridge, scope="link")
        ip.route("add", dst=layout.LINK_LOCAL, type="unreachable")


def make_file_tree(root: Path) -> None:
    """Make `root` the node's /. A caller who is root must not reach the host's cgroups or sysctls."""
    linux.mount("", "/", linux.REC | linux.SLAVE)
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        target = os.fsdecode(line.split()[1])
        if target == "/sys" or target.startswith("/sys/fs/cgroup"):
            linux.make_read_only(target)
    linux.mount(root, root, linux.BIND)
    for name in (*layout.SYSTEM_FOLDERS, "dev", "sys"):
        if Path("/", name).is_dir() and not Path("/", name).is_symlink():
            linux.mount(f"/{name}", root / name, linux.BIND | linux.REC)
    linux.mount_proc(root / "proc")
    for shared in (root / "proc/sys/kernel", root / "proc/sys/vm", root / "proc/sys/fs"):
        linux.mount(shared, shared, linux.BIND)
        linux.make_read_only(shared)
    linux.pivot_root(root, root / layout.HOST.lstrip("/"))
    linux.mount("", "/", linux.REC | linux.SHARED)


def main(root: str, api_socket: str) -> None:
    """Enter the namespaces and fork. The child becomes the supervisor, and the parent prints its id."""
    linux.unshare()
    make_network()
    if supervisor := os.fork():
        print(supervisor, flush=True)
        return
    make_file_tree(Path(root))
    linux.ignore_chown()
    python = f"{layout.TOOLS}/workload/bin/python"
    os.execve(python, [python, "-S", "-B", "-m", f"{__package__}.supervisor", api_socket], _SUPERVISOR_ENV)


# From here on the node runs on its own copy of this code, whatever becomes of the installed devkit.
_SUPERVISOR_ENV = {"PYTHONPATH": f"{layout.TOOLS}/lib", "PYTHONUNBUFFERED": "1"}

if __name__ == "__main__":
    main(*sys.argv[1:])
