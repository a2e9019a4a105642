"""A real Slurm of three nodes and a login node, in namespaces of this user's, with no route out.

Each node has its own address, /tmp and processes, and two GPUs that are only names. The tests' own process is
the laptop: it has no Slurm and no shared folder, and reaches the login node by real ssh.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from devkit.core.progress import Progress
from devkit.system.cache import model, store, workload
from tests.live.slurm import machines, packages

NODES = ["n1", "n2", "n3"]
DIR = "/mnt/shared/dev's runs"  # every script and flag must cope with such a path
VENV = "/opt/devkit/workload"  # the one path at which the workload's scripts work
GRACE = 20

VARIABLES = {
    "PATH": "/usr/sbin:/usr/bin:/bin",
    "HOME": "/mnt/state/home",
    "USER": "dev",
    "SLURM_CONF": "/mnt/state/slurm.conf",
}
SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=login
SlurmUser=dev
SlurmdUser=dev
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
StateSaveLocation=/mnt/state/saved
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/%n.pid
SlurmdSpoolDir=/mnt/state/%n/spool
SlurmdParameters=config_overrides
SlurmdTimeout=30
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=10
MinJobAge=20
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=n[1-3] CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=team-a Nodes=ALL Default=YES MaxTime=120 PriorityTier=1 GraceTime={GRACE}
PartitionName=Urgent_Jobs Nodes=ALL MaxTime=120 PriorityTier=2 PreemptMode=OFF
"""


class Site:
    """`shared` is where the host has the cluster's DIR."""

    def __init__(self, state):
        self.state = state
        self.shared = state / "shared" / Path(DIR).name
        self.bin = state / "bin"  # it has the laptop's `ssh`

    def on_login_node(self, *argv, **variables):
        """The command line that runs a program there, as the user."""
        pid = (self.state / "pid").read_text()
        enter = ["nsenter", f"--target={pid}", *["--user", "--mount", "--net", "--uts", "--ipc", "--pid"]]
        settings = [f"{name}={value}" for name, value in (VARIABLES | variables).items()]
        return [*enter, "--preserve-credentials", *machines.AS_USER, "env", "-i", *settings, *map(str, argv)]

    def run(self, *argv, check=True):
        done = subprocess.run(self.on_login_node(*argv), capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def jobs(self):
        """The state of each job that is not over, by its name."""
        return dict(line.split() for line in self.run("squeue", "-h", "-o", "%j %T").splitlines())

    def processes_of_jobs(self):
        """The command line of each process on a node, less Slurm's own."""
        nested = self.run("sh", "-c", r"grep -lsP '^NSpid:\t\d+\t' /proc/[0-9]*/status", check=False)
        pids = ",".join(path.split("/")[2] for path in nested.split())
        lines = self.run("ps", "-o", "args=", "-ww", "-p", pids).splitlines()
        return [line for line in lines if "machines.py" not in line and "slurmd" not in line]

    def power_off(self, node):
        self.run("kill", "-KILL", (self.state / node / "pid").read_text())

    @contextlib.contextmanager
    def unplugged(self):
        """End the laptop's connections, and take no new ones until the block ends."""
        (self.state / "unplugged").touch()
        for line in self.run("ps", "-eo", "pid,comm").splitlines():
            if line.split()[1].startswith("sshd"):
                self.run("kill", "-KILL", line.split()[0], check=False)
        try:
            yield
        finally:
            (self.state / "unplugged").unlink()


def is_possible():
    return bool(shutil.which("apt-get") and shutil.which("ssh"))


@contextlib.contextmanager
def running(state, **more_tools):
    """Start a site. Its machines have each of the tools, which are cache items, in /opt/devkit."""
    tools = {"workload": workload.item(), "model": model.item(), **more_tools}
    store.ensure([packages.debian(), *tools.values()], Progress())
    site = Site(state)
    _write_files(site, tools)
    own = ["unshare", "--map-root-user", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child"]
    argv = [*own, sys.executable, machines.__file__, "login", state]
    with subprocess.Popen(argv, env=VARIABLES, cwd="/") as first:
        try:
            until(lambda: first.poll() is not None or (state / f"{NODES[-1]}/slurmd.log").exists())
            assert first.poll() is None, "the cluster's namespaces could not be made"
            until(lambda: site.run("sinfo", "-hN", "-pteam-a", "-o%t", check=False).split() == ["idle"] * 3)
            _allow_ssh(site)
            yield site
        finally:
            with contextlib.suppress(OSError):
                os.kill(int((state / "pid").read_text()), signal.SIGKILL)
            first.kill()


def until(condition, seconds=300):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited for {seconds} s"
        time.sleep(0.3)
    return value


def _write_files(site, tools):
    plan = {
        "slurm": str(packages.debian().path),
        "tools": {name: str(item.path) for name, item in tools.items()},
        "nodes": len(NODES),
    }
    hosts = {"login": 100, **{name: int(name[1:]) for name in NODES}}
    files = {
        "plan.json": json.dumps(plan),
        "slurm.conf": SLURM_CONF,
        "gres.conf": "Name=gpu File=/mnt/state/gpu[0-1]\n",
        "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
        "etc/passwd": "root:x:0:0::/:/bin/sh\ndev:x:1000:1000::/mnt/state/home:/bin/bash\n",
        "etc/group": "root:x:0:\ndev:x:1000:\n",
        "etc/hosts": "127.0.0.1 localhost\n"
        + "".join(f"{machines.NETWORK}.{n} {h}\n" for h, n in hosts.items()),
        "etc/resolv.conf": "",
        "etc/profile": f"echo Welcome\nPATH={VARIABLES['PATH']}:/opt/devkit/apptainer/bin\n",
        "home/ray_bootstrap_config.yaml": "max_workers: 0\n",  # else Ray looks for a cloud's metadata server
    }
    folders = ["shared", "saved", "bin", *(f"opt/devkit/{name}" for name in tools)]
    folders += [f"{node}/{name}" for node in NODES for name in ("tmp", "spool")]
    for name in [*folders, "etc", "home"]:
        (site.state / name).mkdir(parents=True)
    for name, text in files.items():
        (site.state / name).write_text(text)
    (site.state / "gpu0").symlink_to("/dev/null")
    (site.state / "gpu1").symlink_to("/dev/zero")


def _allow_ssh(site):
    """The laptop's ssh speaks to an sshd through a pipe, since no network joins the two."""
    state = site.state
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", state / key], check=True)
    settings = ["AuthorizedKeysFile=/mnt/state/user_key.pub", "StrictModes=no", "LogLevel=QUIET"]
    settings.append(f"SetEnv=SLURM_CONF={VARIABLES['SLURM_CONF']}")
    sshd = ["/usr/sbin/sshd", "-i", "-f/dev/null", "-h/mnt/state/host_key", *(f"-o{one}" for one in settings)]
    ssh = [shutil.which("ssh"), "-Fnone", "-ldev", f"-i{state}/user_key", f"-oProxyCommand={site.bin}/wire"]
    scripts = {
        "wire": f"[ ! -e {state}/unplugged ] && exec {shlex.join(site.on_login_node(*sshd))}",
        "ssh": f'exec {shlex.join(ssh)} -oUserKnownHostsFile={state}/known_hosts "$@"',
    }
    (state / "known_hosts").write_text(f"login {(state / 'host_key.pub').read_text()}")
    for name, line in scripts.items():
        (site.bin / name).write_text(f"#!/bin/sh\n{line}\n")
        (site.bin / name).chmod(0o755)
