# The GPUs that team-a and team-b share equally. Each may borrow what the other leaves idle.
gpus: null
# Queues in their place, as a JSON list.
tree: ""
