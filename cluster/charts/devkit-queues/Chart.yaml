apiVersion: v2
name: devkit-queues
description: A tree of KAI queues
version: 0.1.0
