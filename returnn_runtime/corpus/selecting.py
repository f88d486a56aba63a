"""The segments of a corpus that a segment file lists."""

import os
from collections.abc import Iterable, Iterator

from returnn_runtime.corpus.parts import Corpus, Segment
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import read_lines


def listed_segments(
    corpus: Corpus, segment_file: str | os.PathLike[str] | None, *, needs_all: bool = False
) -> Iterator[Segment]:
    """In the corpus's order; all without a file. Unknown tags are an error if all are, or under `needs_all`."""
    if segment_file is None:
        yield from corpus.segments()
        return
    found = dict.fromkeys(read_lines(segment_file), False)
    for segment in corpus.segments():
        if (tag := segment.fullname()) in found:
            found[tag] = True
            yield segment
    if (missing := [tag for tag in found if not found[tag]]) and (needs_all or len(missing) == len(found)):
        raise DataError(
            f"{os.fspath(segment_file)}: {len(missing)} of its {len(found)} segments are not in the corpus "
            f"{corpus.name!r}, such as {missing[0]!r}. Each line must be a tag: corpus/recording/segment."
        )


def once_each(segments: Iterable[Segment]) -> Iterator[Segment]:
    """For results that are looked up by tag, where a second segment would silently replace the first."""
    seen: set[str] = set()
    for segment in segments:
        if (tag := segment.fullname()) in seen:
            raise DataError(f"Two segments of the corpus have the tag {tag!r}. Rename one.")
        seen.add(tag)
        yield segment
