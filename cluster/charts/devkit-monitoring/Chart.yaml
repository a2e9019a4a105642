apiVersion: v2
name: devkit-monitoring
description: Monitors for KAI, KubeRay and Ray, a fair-share dashboard, and alerts
version: 0.1.0
