"""Downloading a file."""

from __future__ import annotations

import hashlib
import re
import time
from pathlib import Path
from typing import Any

from jobs.lib.files import output_name
from jobs.lib.mini_job import MiniJob
from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import atomic_path

__all__ = ["DownloadJob"]

_PAUSES = (0, 0.5, 5, 30)  # seconds before each attempt
_SILENCE_SECONDS = 120
_WORTH_A_RETRY = (408, 429, 500, 502, 503, 504)


class DownloadJob(MiniJob):
    """Gives ``out_file``, whole or not at all. With a SHA-256 ``checksum`` the URL is not hashed, and so may change."""

    def __init__(self, url: str, target_filename: str | None = None, checksum: str | None = None) -> None:
        if not re.match(r"(?i)(https?|ftp|file)://", url):
            raise ValueError(f"url must begin with https://, http://, ftp:// or file://, but is {url!r}.")
        if checksum is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", checksum):
            raise ValueError(f"checksum must be the 64 hex digits that sha256sum prints, not {checksum!r}.")
        self.url = url
        self.target_filename = output_name(target_filename or url.rpartition("/")[2], "target_filename")
        self.checksum = checksum
        self.out_file = self.output_path(self.target_filename)

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        is_pinned = parsed_args["checksum"] is not None
        return super().hash({name: value for name, value in parsed_args.items() if name != "url" or not is_pinned})

    def run(self) -> None:
        with atomic_path(self.out_file) as partial:
            digest = _fetch_patiently(self.url, partial)
            if self.checksum and digest != self.checksum.lower():
                raise DataError(
                    f"{self.url} has the SHA-256 {digest}, not {self.checksum}. The file has changed, or is another."
                )
        print(f"{self.url} has the SHA-256 {digest}")


def _fetch_patiently(url: str, file: Path) -> str:
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError

    failure: Exception | None = None
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            return _fetch(url, file)
        except (HTTPException, URLError, ConnectionError, TimeoutError) as error:
            print(f"{url}: {error}", flush=True)
            failure = error
            if url.startswith("file:") or (isinstance(error, HTTPError) and error.code not in _WORTH_A_RETRY):
                break
    raise DataError(f"Cannot download {url}: {failure}")


def _fetch(url: str, file: Path) -> str:
    """Returns the SHA-256."""
    from urllib.parse import quote
    from urllib.request import Request, urlopen

    request = Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers={"User-Agent": "merope"})
    digest = hashlib.sha256()
    with urlopen(request, timeout=_SILENCE_SECONDS) as response, file.open("wb") as output:
        while block := response.read(1 << 20):
            digest.update(block)
            output.write(block)
        if (size := response.headers.get("Content-Length", "")).isdecimal() and output.tell() < int(size):
            raise ConnectionError(f"the connection ended after {output.tell()} of {size} bytes")
    return digest.hexdigest()
