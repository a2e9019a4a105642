"""What a job's runner is told to save with the run. devkit/pod/agent/readings.py does the reading."""

import json
import re

from devkit.backends.kubernetes.raypods import Job
from devkit.core.objects import Obj

_OF_THE_QUEUE = ("kai_queue_allocated_gpus", "kai_queue_fair_share_gpu", "kai_queue_deserved_gpus")


def wanted(job: Job, queue: str) -> Obj:
    namespace, pods = _text(job.namespace), _text(f"{re.escape(job.name[:40])}.*")
    group = _text(f"(pg-)?{re.escape(job.name)}-([-0-9a-f]{{36}}|pair-.*)")
    selectors = [
        *(f"{name}{{queue_metadata_name={_text(queue)}}}" for name in _OF_THE_QUEUE),
        f"kai_pod_group_evicted_pods_total{{namespace={namespace},podgroup=~{group}}}",
        "kai_e2e_scheduling_latency_milliseconds",
        f"DCGM_FI_DEV_GPU_UTIL{{namespace={namespace},pod=~{pods}}}",
    ]
    return {"prometheus": job.profile.prometheus, "queries": selectors, "scrape": job.spec.scrape}


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
