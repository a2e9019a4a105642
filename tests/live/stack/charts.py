"""Small charts that take the place of upstream's, and the objects in them."""

import shutil
from pathlib import Path

from devkit.clusters.profile import WORKLOAD_IMAGE
from devkit.core import documents
from devkit.system import clients, programs


def deployment(name, labels, image=WORKLOAD_IMAGE):
    pod = {"terminationGracePeriodSeconds": 0}
    pod["containers"] = [{"name": "main", "image": image, "command": ["sleep", "3600"]}]
    template = {"metadata": {"labels": {"pod": name}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": {"pod": name}}, "template": template},
    }


def plain(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def definition(group, kind, plural, *fields):
    """A CRD whose objects have these text fields."""
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in ("note", *fields)}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    names = {"kind": kind, "plural": plural}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    api_version = "apiextensions.k8s.io/v1"
    return plain("CustomResourceDefinition", f"{plural}.{group}", apiVersion=api_version, spec=spec)


def write(name, *objects, version="1.0.0", crds=(), template=""):
    """Write a chart in the working folder, in place of any of that name, and return its path."""
    folder = Path(name).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(documents.dump({"apiVersion": "v2", "name": name, "version": version}))
    (folder / "templates/objects.yaml").write_text(documents.dump(*objects))
    (folder / "templates/template.yaml").write_text(template)
    if crds:
        (folder / "crds").mkdir()
        (folder / "crds/all.yaml").write_text(documents.dump(*crds))
    return folder


def package(folder):
    """The chart's archive, in the folder `packages`."""
    said = programs.run([clients.program("helm"), "package", folder, "--destination=packages"], timeout=60)
    return Path(said.strip().rpartition(": ")[2])


def values_file(values):
    """Write state values, and return the options that pass them to `apply`."""
    Path("values.yaml").write_text(documents.dump(values))
    return "--values", "values.yaml"
