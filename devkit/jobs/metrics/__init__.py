"""Metrics in a job's output. Each trainer's way of printing them has a module here."""

from devkit.jobs.metrics.base import MetricReport
from devkit.jobs.metrics.history import History
from devkit.jobs.metrics.reader import Point, Reader
from devkit.jobs.metrics.text import file_lines
from devkit.pod.agent.contract import TENSORBOARD_PREFIX

TENSORBOARD = TENSORBOARD_PREFIX  # the runner adds the scalars of event files to the log, behind this

__all__ = ["TENSORBOARD", "History", "MetricReport", "Point", "Reader", "file_lines"]
