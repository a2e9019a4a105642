"""`--image` through real Apptainer. The image is a folder that borrows its programs by --mount."""

import json
from pathlib import Path

import pytest

from tests.live.slurm import site
from tests.live.slurm.site import until

pytestmark = pytest.mark.full
TOOLS = ["apptainer"]

IN_THE_IMAGE = """
import json, os, signal, sys, time
import ray

MOUNTS = "/proc/self/ns/mnt"

@ray.remote(num_gpus=1)
class Rank:
    def facts(self):
        return [os.uname().nodename, os.readlink(MOUNTS), open("/stamp").read(), os.environ["KEY"]]

if os.environ["DEVKIT_ATTEMPT"] == "2":
    sys.exit()
ray.init()
ranks = [Rank.remote(), Rank.remote()]
ray.get([rank.facts.remote() for rank in ranks])
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
print("running")
while not signals:
    time.sleep(0.1)
facts = {"ranks": sorted(ray.get([rank.facts.remote() for rank in ranks])), "own": os.readlink(MOUNTS)}
facts |= {"secrets": os.listdir(os.environ["DEVKIT_RUN_DIR"] + "/../../secrets"), "odd": os.environ["ODD"]}
with open(os.environ["DEVKIT_RUN_DIR"] + "/facts.json", "w") as file:
    json.dump(facts, file)
"""


@pytest.fixture
def image(slurm, configure):
    """The options that run a job in it."""
    root = slurm.state / "shared/image"
    if not root.exists():
        for folder in (
            "usr",
            "etc",
            "tmp",
            "proc",
            "sys",
            "dev",
            "var/tmp",
            site.VENV[1:],
            ".singularity.d/env",
        ):
            (root / folder).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        for name in ("passwd", "group", "hosts", "resolv.conf"):
            (root / "etc" / name).touch()
        (root / "stamp").write_text("the image")
        (root / ".singularity.d/env/90-environment.sh").write_text(f"export PATH={site.VENV}/bin:/usr/bin")
    configure(containers="apptainer", defaults=None)
    return ["--image=/mnt/shared/image", "--mount=/usr", f"--mount={site.VENV}"]


def test_driver_and_actors_share_a_container_and_outlast_sigterm(
    slurm, image, submit, script, printed, ended, devkit
):
    assert "has apptainer version" in devkit("doctor", "--slurm=hpc").stdout
    for name in ("mine", "other"):
        (slurm.shared / "secrets" / name).mkdir(parents=True)
        (slurm.shared / "secrets" / name / "KEY").touch(0o600)
        (slurm.shared / "secrets" / name / "KEY").write_text(name)
    options = ["--gpus=2", "--workers=2", "--secret=mine", "--env=ODD=$(id)"]
    run = submit("--detach", *image, *options, *script(IN_THE_IMAGE))
    printed(run["name"], "running")
    assert devkit("shell", run["name"], "--worker=1", "--", "cat", "/stamp").stdout.endswith("the image")
    slurm.run("sbatch", "-pUrgent_Jobs", "-N3", "--gpus-per-node=2", "-o/dev/null", "--wrap=true")

    assert (ended(run["name"])["outcome"], ended(run["name"])["attempts"]) == ("succeeded", 2)
    facts = json.loads(Path(run["dir"], "facts.json").read_text())
    first, second = facts["ranks"]
    assert first == ["n1", facts["own"], "the image", "mine"] and second[::2] == ["n2", "the image"]
    assert (facts["secrets"], facts["odd"]) == (["mine"], "$(id)")
    until(lambda: not slurm.jobs())
    assert slurm.processes_of_jobs() == []


def test_an_image_that_cannot_start_fails_the_run_with_apptainers_words(image, submit, why):
    no_python = submit(image[0], "true", code=1)
    assert no_python["reason"].startswith("its nodes could not start devkit's agent: ")
    assert "FATAL" in no_python["reason"] and why(no_python["name"])["reason"] == "set-up"
    assert "127.0.0.1:9" in submit("--image=127.0.0.1:9/absent", "true", code=1)["reason"]
