"""The Ray-on-Kubernetes training stack on one workstation, with proof that it works."""
