import pytest

from devkit.core.errors import UsageError
from devkit.core.imagenames import ImageName

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("written", "full"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("busybox:1.36", "docker.io/library/busybox:1.36"),
        ("rayproject/ray:2.61.0-py312", "docker.io/rayproject/ray:2.61.0-py312"),
        ("index.docker.io/library/busybox", "docker.io/library/busybox:latest"),
        ("localhost/mine", "localhost/mine:latest"),
        ("localhost:5000/a/b__c--d:V_1", "localhost:5000/a/b__c--d:V_1"),
        ("[::1]:5000/mine:1", "[::1]:5000/mine:1"),
        (f"nvcr.io/nvidia/nemo-rl:v0.7.0@{DIGEST}", f"nvcr.io/nvidia/nemo-rl@{DIGEST}"),
    ],
)
def test_a_name_is_completed_as_docker_would(written, full):
    assert str(ImageName.parse(written)) == full
    assert ImageName.parse(full) == ImageName.parse(written)


@pytest.mark.parametrize(
    "written",
    [
        "",
        "Busybox",
        "a b",
        "--insecure",
        "-x.io/a",
        "a/../b",
        "a:",
        "a@sha256:0",
        "https://x.io/a",
        "a" * 10**6,
    ],
    ids=lambda written: written[:20],
)
def test_what_is_no_name_is_refused(written):
    with pytest.raises(UsageError, match="is not the name of an image"):
        ImageName.parse(written)


@pytest.mark.parametrize(
    ("written", "mirror", "mirrored"),
    [
        ("quay.io/kuberay/operator:v1", "m.example", "m.example/kuberay/operator:v1"),
        ("busybox", "m.example:5000/all", "m.example:5000/all/library/busybox:latest"),
        ("localhost:5000/mine:1", "m.example", "localhost:5000/mine:1"),
        ("m.example/mine:1", "m.example/all", "m.example/mine:1"),
    ],
)
def test_a_mirror_keeps_an_image_under_its_own_path(written, mirror, mirrored):
    assert str(ImageName.parse(written).in_mirror(mirror)) == mirrored
