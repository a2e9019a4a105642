"""The agent in a Slurm job. `srun` starts it once on each node: `python agent.pyz slurm TRY`.

`guard` cleans up after `node`, which prepares the machine and starts Ray. The first node runs the command.
The nodes find each other through `meeting`. `plan` holds what they and the host agree on.
"""


def main() -> None:
    """Run one node of the job."""
    from . import guard  # not at the top, since the host imports `plan` from this package

    guard.main()
