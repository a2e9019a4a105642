# Settings of the standalone Gym; these are the defaults.
#   python -m devkit.pod.workloads.gym --config gym-config.yaml
host: 0.0.0.0
port: 9090
match: prefix  # how a completion must hold the expected answer: prefix, exact or contains
ignore_case: false
