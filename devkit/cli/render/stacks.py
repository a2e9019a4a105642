"""What `why` draws of a silent run: what Ray waits for, and where each Python process is."""

from devkit.api.why import Explanation
from devkit.cli.render import output
from devkit.core.diagnosis import clock, one_line
from devkit.why.silence import describe
from devkit.why.tracebacks import is_library, short_path


def show(explanation: Explanation) -> None:
    """Print the demands and the stacks, if there are any. Frames of the user's own code stand out."""
    if explanation.ray_waits_for:
        output.line()
        output.line(("Ray has yet to place:", "bold"))
        for demand in explanation.ray_waits_for:
            output.line(f"  {describe(demand)}")
    if explanation.stacks and explanation.stacks_taken:
        output.line()
        output.line((f"Python stacks at {clock(explanation.stacks_taken)}, innermost call last:", "bold"))
    for stack in explanation.stacks:
        output.line()
        for process in stack.processes:
            output.line((one_line(process), "cyan"))
        for frame in stack.frames:
            place = one_line(f"{short_path(frame.file).rpartition('-packages/')[2]}:{frame.line}")
            call = f"  {place} in {one_line(frame.function)}"
            if is_library(frame.file):
                output.line((call, "dim"))
            else:
                output.line(call, f": {one_line(frame.code)}" if frame.code else "")
