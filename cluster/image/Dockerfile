# The workload image: Ray, torch with CUDA, TRL and devkit's own pod code. From the root of a checkout:
#
#   docker build -f cluster/image/Dockerfile -t YOUR-REGISTRY/devkit-workload:1 .
#
# The SDK builds it without BuildKit, so it keeps to the classic syntax.

# Not the slim variant: KubeRay's probes may call wget, and a user's Triton kernels need gcc at run time.
FROM python:3.12-bookworm

COPY cluster/locks/workload-cuda.txt /opt/devkit/locks/
RUN pip install --no-cache-dir --no-deps --require-hashes --only-binary :all: -r /opt/devkit/locks/workload-cuda.txt
COPY cluster/locks/workload.txt /opt/devkit/locks/
RUN pip install --no-cache-dir --no-deps --require-hashes --only-binary :all: -r /opt/devkit/locks/workload.txt

# Without this file Ray probes the cloud's metadata address.
RUN echo 'max_workers: 0' >/root/ray_bootstrap_config.yaml
# Under Pod Security's `restricted`, jobs run as another user with this same home.
RUN chmod 1777 /root

# KubeRay's submitter takes the head's image but not its variables, so these belong to the image.
ENV PYTHONPATH=/opt/devkit/lib
ENV HOME=/root
ENV LANG=C.UTF-8
ENV RAY_USAGE_STATS_ENABLED=0
ENV HF_HUB_DISABLE_TELEMETRY=1
ENV USE_HUB_KERNELS=NO
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY devkit/pod /opt/devkit/lib/devkit/pod
WORKDIR /root
CMD ["bash"]
