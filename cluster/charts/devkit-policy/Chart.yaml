apiVersion: v2
name: devkit-policy
description: Ray work names its queue, and a queue may be kept for some users
version: 0.1.0
