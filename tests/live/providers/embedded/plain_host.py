"""Run as root under `unshare --mount --net`: make those namespaces look like a plain user's host, and wait.

Its network leads nowhere, it has no nft or iptables, and only the named folders of root's.

    plain_host.py SCRATCH CACHE CACHE_AS FOLDER...
"""

import os
import shutil
import socket
import stat
import sys
import threading
from pathlib import Path

from pyroute2 import IPRoute

from devkit.providers.embedded.node import linux
from devkit.providers.embedded.preflight import SYSTEM_PATH

ADDRESS, GATEWAY, PORT = "198.51.100.1", "198.51.100.2", 8000


def open_up(folders):
    """Cover each closed folder on the way with an open one that holds just the way."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    for folder in sorted(folders):
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                linux.mount("tmpfs", parent, 0, "tmpfs")
        if not folder.exists():
            folder.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{handles[folder]}", folder, linux.BIND | linux.REC)


def greet(listener):
    while True:
        with listener.accept()[0] as caller:
            caller.sendall(b"hello from the host")


if __name__ == "__main__":
    scratch, cache, cache_as, *others = map(Path, sys.argv[1:])
    linux.mount(cache, cache_as, linux.BIND)
    os.mknod(scratch / "tun", stat.S_IFCHR, os.makedev(10, 200))
    (scratch / "tun").chmod(0o666)
    linux.mount(scratch / "tun", "/dev/net/tun", linux.BIND)
    for program in filter(None, (shutil.which(name, path=SYSTEM_PATH) for name in ("nft", "iptables"))):
        linux.mount("/dev/null", program, linux.BIND)
    with IPRoute() as ip:
        ip.link("add", ifname="eth0", kind="veth", peer="nowhere")
        for name in ("lo", "eth0", "nowhere"):
            ip.link("set", ifname=name, state="up")
        ip.addr("add", index=ip.link_lookup(ifname="eth0")[0], address=ADDRESS, prefixlen=24)
        ip.route("add", dst="default", gateway=GATEWAY)
    open_up([scratch, *others])
    threading.Thread(target=greet, args=[socket.create_server((ADDRESS, PORT))], daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
