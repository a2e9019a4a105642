"""The backend that runs a job on Slurm, from its login node or through ssh."""
