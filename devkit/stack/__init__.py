"""What runs on a cluster, whoever provides it."""
