"""Why a finished run failed, from the end of its log."""

import pytest

from devkit.jobs.run import Outcome, Record, Run
from devkit.why.finished import explain

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 200.00 GiB."


def diagnose(error, lines_after=60, exit_code=1):
    run = Run.create(Record("job", "default", "team-a", {}, [], 1, False), {})
    run.log(1).write_text(f"{error}\n" + "more output\n" * lines_after)
    return explain(run, Outcome("failed", f"the command exited with status {exit_code}", 1, exit_code))


@pytest.mark.parametrize(
    ("error", "reason", "words"),
    [
        (OUT_OF_MEMORY, "memory", "GPU memory"),
        ("torch.AcceleratorError: CUDA error: out of memory", "memory", "GPU memory"),
        (
            "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
            "memory",
            "GPU memory",
        ),
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000", "crashed", "same card twice"),
        ("torch.AcceleratorError: CUDA error: invalid device ordinal", "crashed", "time slices"),
        ("RuntimeError: Failed to find C compiler.", "crashed", "Triton"),
        ("KeyError: 'loss'", "failed", "status 1"),
    ],
)
def test_a_well_known_error_is_named(error, reason, words):
    found = diagnose(error)
    assert found.reason == reason and words in found.cause


def test_an_error_that_the_job_outlived_is_not_its_cause():
    assert diagnose(OUT_OF_MEMORY, lines_after=1000).reason == "failed"


def test_a_timeout_stays_a_timeout():
    assert diagnose(OUT_OF_MEMORY, exit_code=124).fix == "raise --timeout"
