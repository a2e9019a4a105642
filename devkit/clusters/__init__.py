"""The handle of a cluster, and its profile."""
