"""The places where a job can run. Each starts, observes and cancels it."""
