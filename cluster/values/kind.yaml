# The plugin runs on nodes labelled nvidia.com/gpu.present=true. With simulated GPUs there are none.
devicePlugin: {enabled: true}
