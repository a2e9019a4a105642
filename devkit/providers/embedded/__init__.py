"""A real Kubernetes node in a user namespace: no Docker, no root."""
