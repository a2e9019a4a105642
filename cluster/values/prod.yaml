gpuOperator: {enabled: true}
queues: {enabled: false}  # there is no default tree; `devkit apply --queues` installs yours
