# The GPUs that team-a and team-b share equally. Each may borrow what the other leaves idle.
gpus: 2
