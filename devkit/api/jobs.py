"""Running jobs: `submit`, `dry_run`, `run`, `jobs`, `logs`, `cancel` and `report`."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devkit.api.base import PathLike, SessionBase, scoped
from devkit.core import paths, scope, settings
from devkit.core.errors import DevkitError, TimedOut, UsageError
from devkit.core.log import passed_over
from devkit.jobs import following, ownfiles
from devkit.jobs.backend import Backend, DryRun
from devkit.jobs.describe import describe, flags_from_python
from devkit.jobs.entries import Entry, entry_of
from devkit.jobs.logs import LogReader
from devkit.jobs.run import Outcome, Run
from devkit.jobs.spec import JobSpec
from devkit.lifecycle.backends import backend_at, backend_of
from devkit.lifecycle.connect import NoCluster

Command = Sequence[PathLike | float] | PathLike | None  # its words, or one line to split as a shell would

_BY_CANCEL = "by `devkit cancel`"


@dataclass(frozen=True)
class JobList:
    jobs: list[Entry]  # oldest first
    passed_over: list[str] = field(default_factory=list)  # a sentence for each thing that could not be read


@dataclass(frozen=True)
class RunLog:
    """The output of every attempt of a run. It is read from the folder only when asked for."""

    name: str
    outcome: Outcome | None  # None while the run goes on
    _run: Run = field(repr=False, compare=False)

    def lines(self) -> Iterator[str]:
        """One line at a time, with its ending, however large the log."""
        return LogReader(self._run).read(to_the_end=True)

    @property
    def text(self) -> str:
        return "".join(self.lines())


@dataclass(frozen=True)
class RunReport:
    """What `report` found, and the files that it wrote."""

    name: str
    outcome: Outcome | None
    summary: str
    facts: dict[str, str]  # as the page's header shows them
    seconds: dict[str, float]  # queued, starting, training, and lost to eviction
    seconds_per_step: dict[str, float]  # by phase
    curves: dict[str, dict[int, float]] = field(repr=False)  # each metric's values, by step
    failed_sources: dict[str, str]  # the sources of metrics that never answered, each with its first error
    missing: list[str]  # a sentence for each thing that the folder lacks
    files: list[Path]


@dataclass(frozen=True)
class RunHandle:
    """A submitted job. The job goes on whether or not anyone holds this."""

    name: str
    folder: Path
    _session: "JobCommands" = field(repr=False, compare=False)

    @property
    def saved(self) -> Run:
        """What the run's folder holds now: its record, attempts, events and metrics."""
        return Run(self.folder)

    def poll(self) -> Outcome | None:
        """Look once. Return the outcome, or None if the run is still active."""
        run = self.saved
        with scope.entered(self._session._scope):
            return run.outcome or self._backend(run).observe(run)

    def wait(self, timeout: float | None = None) -> Outcome:
        """Return the outcome. After `timeout` seconds raise TimedOut, and leave the job running."""
        outcome = self.follow(lambda line: None, timeout=timeout)
        assert outcome, "only `until` ends a follow with no outcome"
        return outcome

    def follow(
        self,
        show: Callable[[str], object],
        *,
        until: Callable[[], bool] = lambda: False,
        timeout: float | None = None,
    ) -> Outcome | None:
        """Like `wait`, but pass each line of output to `show`. Return None as soon as `until()` is true."""
        _check_timeout(timeout)
        run = self.saved
        if run.outcome:
            for line in LogReader(run).read(to_the_end=True):
                show(line)
            return run.outcome

        stopped = False

        def should_stop() -> bool:
            nonlocal stopped
            stopped = until()
            return stopped

        with scope.entered(self._session._scope):
            watching = self._backend(run).watch(run)
            progress = self._session.progress
            outcome = following.follow(watching, run, progress, show=show, until=should_stop, timeout=timeout)
        if not outcome and not stopped:
            raise TimedOut(
                f"{self.name} has not ended after {timeout:g} s, and goes on",
                fix=f"wait longer, cancel it, or run `devkit why {self.name}`",
            )
        return outcome

    def logs(self) -> RunLog:
        """The output so far. It needs no cluster once the run is over."""
        try:
            self.poll()
        except DevkitError as error:
            self._session.progress.note(f"This may not be all: {error.problem}; {error.fix}")
        run = self.saved
        return RunLog(self.name, run.outcome, run)

    def cancel(self) -> Outcome:
        """End the run and free its GPUs. A run that has already ended keeps its outcome."""
        run = self.saved
        with scope.entered(self._session._scope):
            outcome = run.outcome
            if not outcome:
                return self._backend(run).cancel(run, _BY_CANCEL)
            if outcome.outcome in ("cancelled", "failed"):  # its job may be there all the same
                with passed_over(f"making sure that {run.name} is gone", DevkitError):
                    self._backend(run).cancel(run, _BY_CANCEL)
            return outcome

    def report(self, *, output: PathLike | None = None, export: PathLike | None = None) -> RunReport:
        """See `Session.report`."""
        return self._session.report(self, output=output, export=export)

    def _backend(self, run: Run) -> Backend:
        return backend_of(run, self._session.cluster, self._session.context)


RunReference = RunHandle | PathLike  # a handle, a run's name, or the path of its folder


class JobCommands(SessionBase):
    @scoped
    def submit(
        self,
        /,
        command: Command = None,
        *,
        job: str | None = None,
        saved_run: RunReference | None = None,
        **options: Any,
    ) -> RunHandle:
        """Create a job, and return at once. `options` are the flags of `devkit submit`, such as `gpus=2`.

        `job` names a job in devkit.yaml, and `saved_run` is `--from`: a run to run again.
        """
        backend, spec, stem = self._describe_job(command, job, saved_run, options)
        run = backend.start(spec, self.progress, stem=stem)
        self.progress.note(f"Submitted {run.name} to {run.record.queue}")
        return RunHandle(run.name, run.folder, self)

    @scoped
    def dry_run(
        self,
        /,
        command: Command = None,
        *,
        job: str | None = None,
        saved_run: RunReference | None = None,
        **options: Any,
    ) -> DryRun:
        """The manifests that `submit` would create from the same arguments. It needs no cluster."""
        backend, spec, stem = self._describe_job(command, job, saved_run, options)
        return backend.render(spec, self.progress, stem=stem)

    @scoped
    def run(self, run: RunReference) -> RunHandle:
        """The handle of a run that was submitted earlier, by its name or the path of its folder."""
        found = Run.find(_name_or_path(run))
        return RunHandle(found.name, found.folder, self)

    @scoped
    def jobs(self) -> JobList:
        """Live and past runs. Past runs need no cluster. What cannot be read is named, and passed over."""
        runs, problems = Run.survey()
        problems += [sentence for run in runs for sentence in run.damage()]
        loaded = self._settings() if self.context is None else None
        try:
            entries = backend_at(self.cluster, self.context).entries()
        except (DevkitError, OSError) as error:
            if not loaded:
                raise
            if not isinstance(error, NoCluster):
                problems.append(f"the cluster {loaded.cluster!r} could not be asked: {error}")
            entries = [entry_of(run) for run in runs]
        for problem in problems:
            self.progress.note(f"Passed over: {problem}")
        return JobList(entries, problems)

    def logs(self, run: RunReference) -> RunLog:
        """The output of a run so far. It needs no cluster once the run is over."""
        return self.run(run).logs()

    def cancel(self, run: RunReference) -> Outcome:
        """End a run and free its GPUs. Its folder stays."""
        return self.run(run).cancel()

    @scoped
    def report(
        self, run: RunReference, *, output: PathLike | None = None, export: PathLike | None = None
    ) -> RunReport:
        """Sum up a run, and write its page of charts to `output`, by default report.html in its folder.

        `export` is a folder for its metrics as OpenMetrics, and a Grafana dashboard.
        """
        # Imported here so that the other commands do not wait for Prometheus's client library.
        from devkit.jobs.report import evidence, files, layout, samples, timeline

        saved = evidence.find(_name_or_path(run))
        _observe_if_local(saved)
        found = evidence.Evidence(saved)
        report = layout.Report(found)
        page_file = Path(output) if output else ownfiles.to_write(saved.folder, ownfiles.REPORT)
        files.write_page(report.page(), page_file)
        exported = []
        if export:
            with files.explaining_write_errors("--export", Path(export)):
                exported = samples.export(found.samples, Path(export))
        return RunReport(
            name=saved.name,
            outcome=found.outcome,
            summary=report.summary(),
            facts=report.facts(),
            seconds=timeline.totals(report.stretches),
            seconds_per_step=report.phases(),
            curves=found.curves,
            failed_sources=found.samples.failed_sources(),
            missing=found.missing,
            files=[page_file, *exported],
        )

    def _describe_job(
        self, command: Command, job: str | None, saved_run: RunReference | None, options: dict[str, Any]
    ) -> tuple[Backend, JobSpec, str | None]:
        """Return the backend, the job, and how a name that is made up for it should begin."""
        flags = flags_from_python({"command": command, **options})
        job = str(job) if job else None
        source = _name_or_path(saved_run) if saved_run else None
        stem = Path(source).name if source else job
        file = settings.SettingsFile.read()
        loaded = file.settings(cluster=self.cluster)
        spec = describe(flags, job=job, saved_run=source, file=file)
        return backend_at(self.cluster, self.context, loaded), spec, stem


def _name_or_path(run: RunReference) -> str:
    if isinstance(run, RunHandle):
        return str(run.folder)
    if not isinstance(run, str | os.PathLike):
        raise UsageError(f"{run!r} does not name a run", fix="pass its handle, its name or its folder")
    return os.fspath(run)


def _check_timeout(timeout: object) -> None:
    if timeout is None:
        return
    if not isinstance(timeout, int | float) or math.isnan(timeout) or timeout < 0:
        raise UsageError(f"timeout cannot be {timeout!r}", fix="pass a number of seconds, or None")


def _observe_if_local(run: Run) -> None:
    """A detached run may have ended unseen. A copy of a folder is left as it is."""
    if not run.outcome and run.record.cluster and run.folder == paths.runs_dir() / run.name:
        with passed_over(f"asking the cluster about {run.name}", DevkitError):
            backend_of(run, None, None).observe(run)
