"""The Ray-on-Kubernetes training stack on one workstation."""

from devkit import _moved

_moved.install()
