max_workers: 0
