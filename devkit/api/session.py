"""The one class that has every command."""

from devkit.api.apply import ApplyCommands
from devkit.api.checks import CheckCommands
from devkit.api.clusters import ClusterCommands
from devkit.api.jobs import JobCommands
from devkit.api.status import StatusCommands


class Session(
    ApplyCommands,
    CheckCommands,
    ClusterCommands,
    JobCommands,
    StatusCommands,
):
    """devkit from Python: a method for each command, whose flags are its keywords."""
