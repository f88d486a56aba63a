"""The cache's running total, which spares each copy a look at every entry.

It is written under the cache's lock, before bytes are added and after they are deleted. So a crash can only leave it
too high, which the next survey puts right.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

_VERSION = 1


@dataclass
class Ledger:
    settled: int = 0
    reserved: dict[str, int] = field(default_factory=dict)
    """The size of each entry whose copy was begun, and not yet seen to have ended."""

    @property
    def total(self) -> int:
        return self.settled + sum(self.reserved.values())

    def forget(self, name: str, size: int) -> None:
        if self.reserved.pop(name, None) is None:
            self.settled -= size

    @classmethod
    def read(cls, root: Path) -> "Ledger | None":
        """None if it is missing or damaged."""
        try:
            record = json.loads((root / "ledger").read_bytes())
            ledger = cls(int(record["settled"]), {name: int(size) for name, size in record["reserved"].items()})
            is_valid = record["version"] == _VERSION and ledger.settled >= 0 and all(map(str.isalnum, ledger.reserved))
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return ledger if is_valid else None

    def write(self, root: Path) -> None:
        (root / "ledger.new").write_text(json.dumps({"version": _VERSION, **vars(self)}))
        (root / "ledger.new").replace(root / "ledger")
