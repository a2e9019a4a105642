"""Slurm, sshd and Apptainer for the tests, unpacked into the tool cache. Nothing is installed on the host."""

import re
import tempfile
from pathlib import Path

from devkit.system import programs
from devkit.system.cache import conda, store

DEBIAN_PACKAGES = ["slurmctld", "slurmd", "slurm-client", "openssh-server"]


def debian():
    """The host's own release of each, with the libraries that the host lacks."""
    recipe = " ".join(DEBIAN_PACKAGES) + Path("/etc/os-release").read_text()
    return store.Item("slurm", recipe, title="Fetching Slurm", seconds=20, gib=0.3, make=_unpack)


def apptainer():
    return conda.environment("apptainer", "Fetching Apptainer", seconds=30, gib=0.6)


def _unpack(folder):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
        programs.run([*apt, "update"], timeout=600)
        planned = programs.run(
            [*apt, "-s", "install", "--no-install-recommends", *DEBIAN_PACKAGES], timeout=120
        )
        lacking = re.findall(r"(?m)^Inst ((?:lib|slurm)\S+) \(", planned)  # not those that it would upgrade
        wanted = {*DEBIAN_PACKAGES, "slurm-wlm-basic-plugins", *lacking}
        programs.run([*apt, "download", *wanted], cwd=work, timeout=600)
        for package in work.glob("*.deb"):
            programs.run(["dpkg-deb", "--extract", package, folder], timeout=120)
    for daemon in folder.glob("usr/sbin/*-wlm"):  # Debian's own scripts would make these links
        daemon.with_name(daemon.name.removesuffix("-wlm")).symlink_to(daemon.name)
