"""`devkit test` saves its verdicts with the versions and hardware that they rest on."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from devkit.core import documents, paths, pins
from devkit.core.objects import allocatable

pytestmark = pytest.mark.any_provider


def test_the_json_the_junit_file_and_the_saved_file_agree_with_the_cluster(cluster, devkit):
    result = json.loads(devkit("test", "policy", "--json", "--junit", "junit.xml").stdout)
    file = Path(result.pop("file"))
    assert file.parent == paths.home() / "verdicts" and json.loads(file.read_text()) == result

    found = result["environment"]
    (node,) = filter(allocatable, cluster.kube.list("Node"))
    (described,) = [kind for kind in found["nodes"] if kind["gpus"]]
    assert found["provider"] == cluster.local.provider
    assert found["versions"]["kubernetes"] == node["status"]["nodeInfo"]["kubeletVersion"]
    assert found["versions"]["kai"] == pins.go_version(pins.KAI)
    assert found["versions"]["kuberay"] == pins.go_version(pins.KUBERAY)
    assert (described["gpus"], described["cpus"]) == (2, allocatable(node, "cpu"))
    assert (described["card"] is None) == found["simulated_gpus"] == cluster.local.simulated_gpus
    in_junit = ElementTree.parse("junit.xml").find(".//property[@name='versions.kai']")
    assert in_junit.get("value") == found["versions"]["kai"]


def test_a_user_with_no_rights_and_no_home_still_gets_the_verdicts(cluster, namespace, devkit):
    request = cluster.kube.path("ServiceAccount", "default", namespace) + "/token"
    token = cluster.kube.api.json("POST", request, body={"spec": {}})["status"]["token"]
    (config,) = documents.read(cluster.local.kubeconfig)
    config["users"][0]["user"] = {"token": token}
    Path(os.environ["KUBECONFIG"]).write_text(documents.dump(config))
    Path("a-file").touch()

    options = ["--context", cluster.local.context, "--yes", "--json"]
    done = devkit("test", "gang", *options, env={"DEVKIT_HOME": "a-file/home"}, code=1)

    result = json.loads(done.stdout)
    assert [check["ran"] for check in result["checks"]] == [False]
    assert result["file"] is None and "not saved" in done.stderr
    found = result["environment"]
    assert found["versions"]["kubernetes"].startswith("v1.")
    assert found["nodes"] is None and "forbidden" in found["sources"]["nodes"]
