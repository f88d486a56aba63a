"""Downloads from a server on loopback, clones of a local repository, archives, and the choice of parameters."""

import hashlib
import io
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from speech_samples import text_of
from tasks import run_job

from jobs.tools import CloneGitRepositoryJob, DownloadJob, ExtractArchiveJob, GetOptimalParametersAsVariableJob
from returnn_runtime.errors import DataError

CONTENT = b"speech " * 100


@pytest.fixture
def server(monkeypatch):
    """Its address, and the paths that were asked for. The first answer for /flaky is cut short."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(CONTENT[:9] if asked == ["/flaky"] else CONTENT)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()


def test_a_download_is_whole_or_absent(server):
    address, asked = server
    assert Path(run_job(DownloadJob(f"{address}/flaky")).out_file).read_bytes() == CONTENT
    pinned = run_job(DownloadJob(f"{address}/a b", "f", checksum := hashlib.sha256(CONTENT).hexdigest()))
    assert pinned.job_id() == DownloadJob(f"{address}/mirror", "f", checksum).job_id()
    for job, message in [
        (DownloadJob(f"{address}/gone"), "Cannot download .*/gone: HTTP Error 404"),
        (DownloadJob(f"{address}/other", checksum="0" * 64), f"has the SHA-256 {checksum}, not 000"),
    ]:
        with pytest.raises(DataError, match=message):
            run_job(job)
        assert not os.listdir(os.path.dirname(job.out_file))
    assert asked == ["/flaky", "/flaky", "/a%20b", "/gone", "/other"]


def tar(*members, mode="w:gz"):
    """Each member is a name with bytes, or with a type and a link's target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size, info.mode = len(content), 0o4755
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return packed.getvalue()


def zipped(*members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()


def test_archives_are_unpacked(file):
    links = ("top/soft", (tarfile.SYMTYPE, "a/b")), ("top/hard", (tarfile.LNKTYPE, "top/a/b"))
    folder = Path(run_job(ExtractArchiveJob(file(tar(("./top/a/b", b"x"), *links)), strip_components=1)).out_dir)
    assert [text_of(folder / name) for name in ("a/b", "soft", "hard")] == ["x"] * 3
    assert (folder / "a/b").stat().st_mode & 0o4100 == 0o100
    folder = Path(run_job(ExtractArchiveJob(file(zipped(("é/", ""), ("é\\b", "y"))))).out_dir)
    assert text_of(folder / "é/b") == "y"


FAULTY = {
    "parent": (lambda: tar(("ok", b""), ("../escaped", b"x")), "would land outside"),
    "parent in zip": (lambda: zipped(("a/../../escaped", "x")), "would land outside"),
    "link": (lambda: tar(("l", (tarfile.SYMTYPE, ".."))), "leads outside"),
    "through a link": (lambda: tar(("l", (tarfile.SYMTYPE, "..")), ("l/escaped", b"x")), "'l' in two forms"),
    "two links": (lambda: tar(("a", (tarfile.SYMTYPE, "b/..")), ("b", (tarfile.SYMTYPE, "."))), "leads outside"),
    "hard link": (lambda: tar(("l", (tarfile.LNKTYPE, "../x"))), "would land outside"),
    "pipe": (lambda: tar(("p", (tarfile.FIFOTYPE, ""))), "is a device, a pipe"),
    "expansion": (lambda: zipped(("zeros", bytes(65 << 20))), "expands to over 250 times"),
    "cut gzip": (lambda: tar(("a", CONTENT))[:-6], "damaged or cut short"),
    "cut between members": (lambda: tar(("a", b"x"), ("b", b"y"), mode="w")[:1024], "damaged or cut short"),
    "no archive": (lambda: b"<html>", "no zip or tar file"),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_archive_is_refused_and_leaves_nothing(file, tmp_path, fault):
    make, message = FAULTY[fault]
    with pytest.raises(DataError, match=f"Cannot unpack .*{message}"):
        run_job(job := ExtractArchiveJob(file(make())))
    assert not os.listdir(job.out_dir) and not list(tmp_path.rglob("escaped"))


def test_cloning(tmp_path):
    (origin := tmp_path / "it's a repository").mkdir()

    def git(*arguments):
        identity = ["-c", "user.name=n", "-c", "user.email=n@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=origin, text=True).strip()

    def commit(text):
        for name in "ab":
            (origin / name).write_text(f"{text}\n")
        git("add", ".")
        git("commit", "-qm", text)
        return git("rev-parse", "HEAD")

    def cloned(**options):
        folder = Path(run_job(CloneGitRepositoryJob(origin.as_uri(), **options)).out_repository)
        return [path.read_text().strip() for path in sorted(folder.glob("[ab]"))]

    git("init", "-qb", "main")
    first, second, proposed = commit("one"), commit("two"), commit("three")
    git("update-ref", "refs/pull/1/head", proposed)
    git("reset", "-q", "--hard", second)
    git("branch", "old", first)
    assert cloned() == ["two", "two"]
    assert cloned(branch="old", patches=["--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+patched\n"]) == ["patched", "one"]
    assert cloned(commit=first[:7], files_to_checkout=["b"]) == ["one"]
    assert cloned(commit=proposed[:7]) == ["three", "three"]
    with pytest.raises(RuntimeError, match=r"git checkout .*nowhere.* failed"):
        cloned(commit="nowhere")


@pytest.mark.parametrize(("mode", "expected"), [("minimize", [0.2, "b", 1]), ("maximize", [0.4, "d", 7.5])])
def test_the_best_parameters_are_never_those_of_nan(mode, expected):
    parameters = [(0.1, "a"), (0.2, "b"), (0.3, "c"), (0.4, "d")]
    job = run_job(GetOptimalParametersAsVariableJob(parameters=parameters, values=[float("nan"), 1, 1, 7.5], mode=mode))
    assert [each.get() for each in (*job.out_optimal_parameters, job.out_optimal_value)] == expected
