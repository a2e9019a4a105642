"""Helpers that run in any image: the standard library alone, and any Python from 3.9.

They travel in a job's ConfigMap as one archive, which runs as `python agent.pyz MODULE ARGS...`.
"""
