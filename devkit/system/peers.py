"""Who is at the other end of a connection on loopback, which every user of the host can reach."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import psutil

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"

Address = tuple[str, int]


def is_own_user(connection: socket.socket) -> bool:
    """Whether the other end is this user's, or else root's, who can read all that is shown anyway."""
    try:
        client, server = connection.getpeername(), connection.getsockname()
    except OSError:
        return False
    if _TABLES[0].exists():
        return _owner(client, server) in (os.geteuid(), 0)
    return _is_in_own_process(client, server)


def _owner(client: Address, server: Address) -> int | None:
    """The user of the client's socket, from Linux's tables. One that is closed shows root, and no inode."""
    ends = [[_as_listed(end, prefix) for end in (client, server)] for prefix in (b"", _IPV4_IN_IPV6)]
    for table in filter(Path.exists, _TABLES):
        for row in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, uid, _, inode, *_ = row.split()
            if [local, remote] in ends and inode != "0":
                return int(uid)
    return None


def _as_listed(address: Address, prefix: bytes) -> str:
    host, port = address
    packed = prefix + socket.inet_aton(host)
    words = [int.from_bytes(packed[start : start + 4], sys.byteorder) for start in range(0, len(packed), 4)]
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def _is_in_own_process(client: Address, server: Address) -> bool:
    """For macOS, which has no such tables and shows a user only the sockets of their own processes."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().effective == os.geteuid():
                ends = [(one.laddr, one.raddr) for one in process.net_connections("tcp4")]
                if (client, server) in ends:
                    return True
    return False
