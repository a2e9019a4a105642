"""The first process of each machine of the test cluster. `site.py` starts it in new namespaces.

python machines.py login STATE    lays out the files, makes the network, and starts slurmctld and the nodes
python machines.py node NUMBER    starts slurmd

Slurm's daemons cannot run as a root that has no other user, so they run as USER in a nested namespace.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
STATE = Path("/mnt/state")
NETWORK = "10.66.0"


def run(line):
    subprocess.run(line.split(), check=True)


def bind(source, target):
    subprocess.run(["mount", "--rbind", source, target], check=True)


def lay_over(folder, target):
    subprocess.run(["mount", "-toverlay", f"-olowerdir={folder}:{target}", "none", target], check=True)


def join_the_network(device, number):
    """It has no gateway, so nothing can leave it."""
    run("ip link set lo up")
    run(f"ip address add {NETWORK}.{number}/24 dev {device}")
    run(f"ip link set {device} up")


def start_daemon(argv, log):
    with log.open("w") as output:
        subprocess.Popen([*AS_USER, *argv], stdout=output, stderr=output)


def login(state):
    plan = json.loads((state / "plan.json").read_text())
    (state / "pid").write_text(Path("/proc/self").readlink().name)  # as the host knows it
    for folder in ("/mnt", "/run", "/sys/fs/cgroup"):
        run(f"mount -t tmpfs none {folder}")
    for name, source in {"state": state, "shared": state / "shared", "slurm": plan["slurm"]}.items():
        Path("/mnt", name).mkdir()
        bind(source, f"/mnt/{name}")
    lay_over("/mnt/slurm/usr", "/usr")
    lay_over(STATE / "opt", "/opt")
    for name, source in plan["tools"].items():
        bind(source, f"/opt/devkit/{name}")
    for file in (STATE / "etc").iterdir():
        bind(file, f"/etc/{file.name}")
    run("mount -t proc none /proc")

    socket.sethostname("login")
    run("ip link add hub type bridge")
    join_the_network("hub", 100)
    start_daemon(["slurmctld", "-D"], STATE / "slurmctld.log")
    for number in range(1, plan["nodes"] + 1):
        own = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        machine = subprocess.Popen([*own, sys.executable, __file__, "node", str(number)])
        (STATE / f"n{number}/pid").write_text(str(machine.pid))
        while Path(f"/proc/{machine.pid}/ns/net").samefile("/proc/self/ns/net"):
            time.sleep(0.01)
        run(f"ip link add wire{number} type veth peer name eth0 netns {machine.pid}")
        run(f"ip link set wire{number} master hub up")


def node(number):
    name = f"n{number}"
    socket.sethostname(name)
    bind(STATE / name / "tmp", "/tmp")
    run("mount -t tmpfs none /dev/shm")
    while "eth0" not in dict(map(reversed, socket.if_nameindex())):
        time.sleep(0.01)
    join_the_network("eth0", number)
    start_daemon(["slurmd", "-D", "-N", name], STATE / name / "slurmd.log")


if __name__ == "__main__":
    if sys.argv[1] == "login":
        login(Path(sys.argv[2]))
    else:
        node(int(sys.argv[2]))
    while True:
        os.wait()
