from collections.abc import Iterable

from merope.job import Job
from merope.manager.links import Links
from merope.manager.publisher import update_links
from merope.workspace import current

__all__ = ["create_aliases"]


def create_aliases(jobs: Iterable[Job]) -> None:
    update_links(Links(current().settings), jobs, targets=[])
