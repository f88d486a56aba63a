"""`merope why` and `merope diff` as text."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from merope.insight.changes import Change
from merope.insight.explanation import Cause, Explanation
from merope.views.text import brief, printable, without_modules

_MOST_CHANGES = 30
_LONGEST_VALUE = 100
_CONTEXT = 30  # characters before the first that differs


def change_text(change: Change) -> str:
    old, new = change.old, change.new
    if max(len(old), len(new)) > _LONGEST_VALUE:
        alike = next((index for index, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
        if (start := alike - _CONTEXT) > 0:
            old, new = f"...{old[start:]}", f"...{new[start:]}"
    note = "  (in form only)" if change.is_form_only else ""
    return f"{change.place}: {brief(old, _LONGEST_VALUE)} -> {brief(new, _LONGEST_VALUE)}{note}"


def why_text(why: Explanation) -> str:
    lines = [_named(why.name, why.id)]
    if why.has_lost_its_directory:
        lines.append("It has been started under this very id, but its directory was removed or set aside.")
    if why.earlier_name and why.earlier_id:
        lines += [f"The nearest earlier job is {_named(why.earlier_name, why.earlier_id)}.", *_cause_lines(why)]
    elif not why.has_lost_its_directory:
        lines.append("No job of its class was started here before it.")
    return printable("\n".join(lines))


def diff_text(why: Explanation) -> str:
    if why.id == why.earlier_id:
        return printable(f"Both name the same job, {why.id}.")
    heading = [f"From {_named(why.earlier_name or '', why.earlier_id or '')}", f"  to {_named(why.name, why.id)}"]
    return printable("\n".join([*heading, *_cause_lines(why)]))


def _named(name: str, id: str) -> str:
    return id if name == id else f"{name} ({id})"


def _cause_lines(why: Explanation) -> Iterator[str]:
    if why.causes and len(why.causes[0].chain) > 1:
        yield "Its own arguments are the same, but it reads other files."
    for cause in why.causes:
        yield ""
        yield from _lines_of(cause)
    if why.causes and all(cause.changes and all(each.is_form_only for each in cause.changes) for cause in why.causes):
        yield "\nOnly the form differs, but the hash tells these apart. Write it as before to get the old job back."


def _lines_of(cause: Cause) -> Iterator[str]:
    if inputs := cause.chain[1:]:
        shown = inputs if len(inputs) <= 5 else [*inputs[:2], f"({len(inputs) - 4} more)", *inputs[-2:]]
        yield without_modules(f"Through {' <- '.join(shown)}, which was {cause.earlier_id}:")
    yield from (f"  {change_text(change)}" for change in cause.changes[:_MOST_CHANGES])
    if cause.changes[_MOST_CHANGES:]:
        yield f"  ... and {len(cause.changes) - _MOST_CHANGES} more; --json has them all."
    if not cause.changes:
        yield "  No argument differs that can be seen. The class's hash() or SIS_HASH may have changed."
    if cause.is_rough:
        yield "  (Compared by the text in `info`, which also has arguments that are not hashed.)"
