"""Pods that KAI's scheduler has placed, and that its binder cannot put on their node."""

from devkit.core.diagnosis import Diagnosis
from devkit.core.objects import GPU
from devkit.why import unknown
from devkit.why.facts import WorkloadFacts, occurrences


def failure(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a pod for which KAI finds a node again and again, and then fails to put it there."""
    for pod in case.waiting:
        errors = [event for event in case.warnings_on(pod) if event["reason"] == "BindingError"]
        if occurrences(errors) > 1:
            cause = f"KAI finds a node, and its binder keeps failing: {unknown.message_of(errors[0])}"
            fix = "correct what the message names; the log of KAI's binder says more"
            if "reserve GPUs" in cause:
                fix = (
                    "see why the pods in the namespace kai-resource-reservation, which hold the shared cards,"
                    f" do not start; or ask for a whole {GPU}"
                )
            return Diagnosis("binding", cause, fix, about_gpus="GPU" in cause)
    return None
