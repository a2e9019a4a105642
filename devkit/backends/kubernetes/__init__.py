"""A job as a RayJob on Kubernetes."""
