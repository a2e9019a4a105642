"""Nodes in Docker: kind with simulated GPUs, and nvkind with the host's cards."""
