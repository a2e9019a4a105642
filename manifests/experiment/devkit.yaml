# An experiment is a folder. Run this one from here:
#
#   devkit submit --job sums
#   devkit submit --job sums-sampled
#   devkit report RUN
defaults:
  queue: team-a
  serve: python -m devkit.pod.workloads.dynamo
  sandbox: true
  timeout: 10m
jobs:
  sums:
    command: [python, agent.py]
    expect: [rollout/resolved >= 0.75, server/requests == 6]
  sums-sampled:
    command: [python, agent.py, --temperature, 1, --repeats, 4]
    expect: [rollout/resolved > 0]
