"""Keeps the records of a run, and warns where a job no longer does what its id says."""

from __future__ import annotations

import logging
from collections.abc import Iterable

from merope.job import Job, label
from merope.manager.reach import Reach
from merope.manager.rhythm import Rhythm
from merope.provenance.config_record import write_config_record
from merope.provenance.job_record import write_job_record
from merope.provenance.source import Sources
from merope.provenance.tampering import changed_hashed_attributes
from merope.settings import Settings

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, settings: Settings, reach: Reach) -> None:
        self._settings = settings
        self._reach = reach
        self._sources = Sources()
        self._recorded_jobs = 0
        self._rhythm = Rhythm()

    def about_to_run(self, job: Job) -> None:
        if "_sis_origin" not in vars(job):
            return  # it was unpickled, and how it was made is not known
        for name in changed_hashed_attributes(job):
            log.warning(
                "The attribute %s of %s was changed after the job was made at %s. The job runs with the new value, "
                "but its id stands for the old one. Pass the new value to the constructor.",
                name,
                label(job),
                job._sis_origin.site,
            )
        try:
            write_job_record(job, self._reach.configs_of(job), self._sources)
        except Exception as error:  # it looks into the recipe's objects, and the job can do without it
            log.warning("Could not write the record of %s: %r", label(job), error)

    def inputs_changed(self, job: Job, names: Iterable[str]) -> None:
        for name in names:
            log.warning(
                "The input %s changed while %s ran. Other results may depend on its old content. "
                "A job should write only to its own outputs.",
                name,
                label(job),
            )

    def record_new_jobs(self) -> None:
        """Not at every call: the whole list is written, and a graph may grow job by job."""
        if self._recorded_jobs < len(self._reach.jobs) and self._rhythm.time_to_next_poll() == 0:
            with self._rhythm.polling():
                self.record_configs(is_complete=False)

    def record_configs(self, *, is_complete: bool) -> None:
        self._recorded_jobs = len(self._reach.jobs)
        try:
            for config, jobs in self._reach.by_config():
                write_config_record(self._settings, config, jobs, is_complete=is_complete)
        except OSError as error:  # as in a colleague's work directory, whose results one can still read
            log.warning("Could not record which jobs the configs use: %s", error)
