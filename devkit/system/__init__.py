"""The doors out: programs, the Kubernetes API, the tool cache."""
