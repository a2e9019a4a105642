"""The programs that outlive `devkit up` and keep the node running."""
