"""Where a job finds things in its pods."""

INPUTS, SECRETS, RUN, CACHE = (f"/opt/devkit/{name}" for name in ("job", "secrets", "run", "cache"))
CHECKPOINTS = f"{RUN}/checkpoints"
