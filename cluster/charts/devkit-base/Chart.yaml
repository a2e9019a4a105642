apiVersion: v2
name: devkit-base
description: What jobs need on a cluster besides KAI and KubeRay
version: 0.1.0
