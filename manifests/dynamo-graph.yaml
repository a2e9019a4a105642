# For `devkit submit --serve manifests/dynamo-graph.yaml`, on a cluster with Dynamo's operator. It has never run.
apiVersion: nvidia.com/v1beta1
kind: DynamoGraphDeployment
metadata:
  name: qwen  # it gets the run's name
spec:
  backendFramework: vllm
  components:
    - name: Frontend
      type: frontend
      replicas: 1
      podTemplate:
        spec:
          containers:
            - name: main
              image: &image nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.6.1
    - name: worker
      type: worker
      replicas: 2
      podTemplate:
        spec:
          containers:
            - name: main
              image: *image
              command: [python3, -m, dynamo.vllm, --model, Qwen/Qwen3-0.6B]
              resources:
                limits: {nvidia.com/gpu: 1}
