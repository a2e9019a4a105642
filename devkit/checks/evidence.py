"""What a check saw. It is a dict, so that it goes into the JSON of `devkit test` as it is."""

from typing import TypedDict


class _EveryCheck(TypedDict):
    claims: list[str]  # each statement that the check has shown to be true
    simulated_gpus: bool


class CheckEvidence(_EveryCheck, total=False):
    """Every check has `claims` and `simulated_gpus`. The other keys are there once a check has set them."""

    node: str  # the node that its pods were pinned to
    gpus: int  # how many GPUs that node has
    ray: str  # the version of Ray in its jobs
    curves: dict[str, dict[int, float]]  # for each training curve, the value at each step
    evictions: dict[str, str]  # fairshare: the action by which KAI evicted each PodGroup
    engine: str  # policy: what enforces the rules
    racks: dict[str, str]  # topology: the rack of each node that it used
    resumed_at: int  # resume: the first step of the second attempt
    steps_lost: int | None  # resume: the steps that had to be done again
    teardown_seconds: dict[str, float]  # disagg: for each way of ending a pair, how long it took
