groups:
  - name: devkit
    rules:
      # KAI exports no demand, but a fair share never exceeds it: a queue below its share has work waiting.
      - alert: QueueStarved
        expr: |
          max by (queue_metadata_name) (kai_queue_allocated_gpus) < max by (queue_metadata_name) (kai_queue_fair_share_gpu)
          unless
          max by (queue_metadata_name) (kai_queue_allocated_gpus) >= max by (queue_metadata_name) (kai_queue_deserved_gpus >= 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The queue {{ $labels.queue_metadata_name }} has work waiting, and holds less than its quota.
          description: Run `devkit why` on one of its jobs.

      - alert: SchedulerDown
        expr: absent(up{job="kai-scheduler"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: KAI's scheduler does not answer, so no job can start.
          description: Run `devkit status`.
