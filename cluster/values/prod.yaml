gpuOperator: {enabled: true}
queues: {enabled: false}  # there is no default tree; `devkit apply --queues` installs yours
policy: {enforce: false}  # audit first: there may be work that it would reject
