"""Jobs for the manager's tests, copied into a setup's `recipe/`. They run under real Sisyphus too."""

import os
import subprocess
import time
from pathlib import Path as File

from sisyphus import Job, Task, gs


def note(text):
    """Each task leaves a line in the setup's `runs` file, which tests count."""
    with open(File(gs.BASE_DIR, "runs"), "a") as file:
        file.write(f"{text}\n")


def wait_for(name):
    while not File(gs.BASE_DIR, name).exists():
        time.sleep(0.02)


class Write(Job):
    """Writes its inputs' text, then its own."""

    def __init__(self, text, *inputs, rqmt=None):
        self.text, self.inputs, self.rqmt = text, inputs, rqmt
        self.out = self.output_path("out.txt")
        self.out_length = self.output_var("length")
        self.out_never = self.output_path("never.txt")

    def tasks(self):
        yield Task("run", rqmt=self.rqmt)

    def run(self):
        note(self.text)
        text = "".join(File(path).read_text() for path in self.inputs) + str(self.text)
        File(self.out).write_text(text)
        self.out_length.set(len(text))


class Script(Job):
    """Runs Python text, with `job` and this module's names at hand, and then writes `out`."""

    def __init__(self, code, *inputs, **task):
        self.code, self.inputs, self.task = code, inputs, task
        self.out = self.output_path("out.txt")

    def tasks(self):
        yield Task("run", **self.task)

    def run(self, *args):
        exec(self.code, {**globals(), "job": self, "args": args})
        File(self.out).touch()


class Gate(Job):
    """Notes its pid and those of two children that are hard to trace, then waits for the file `open`."""

    def __init__(self, name="gate", resume=None):
        self.name, self.resume = name, resume
        self.out = self.output_path("out.txt")
        self.out_early = self.output_path("early.txt")

    def tasks(self):
        yield Task("run", resume=self.resume)

    def path_available(self, path):
        return super().path_available(path) or (path == self.out_early and os.path.exists(path))

    def info(self):
        return "at the [bold]gate"

    def completed_fraction(self):
        return 0.5

    def run(self):
        children = [subprocess.Popen(["sleep", "600"], **how) for how in ({"start_new_session": True}, {"env": {}})]
        File(self.out_early).write_text("early")
        note(f"{self.name} {os.getpid()} {children[0].pid} {children[1].pid}")
        wait_for("open")
        for child in children:
            child.kill()
        File(self.out).write_text("passed")


class TwoSteps(Job):
    def __init__(self):
        self.out = self.output_path("folder", directory=True)

    def tasks(self):
        yield Task("part", args=range(5), parallel=2)
        yield Task("join", mini_task=True)

    def part(self, number):
        File(f"part.{number}").write_text(str(os.getpid()))

    def join(self):
        File(self.out, "pids").write_text(" ".join(File(f"part.{number}").read_text() for number in range(5)))


class Growing(Write):
    """Finds out what else it needs only once `count` is known."""

    def __init__(self, count):
        super().__init__("!")
        self.count = count

    def update(self):
        self.inputs = [self.add_input(Write(number).out) for number in range(self.count.get())]


class Forgetful(Job):
    def __init__(self, size):
        pass


class Learn(Job):
    """Stands for a training, whose loss falls as fast as `config["rate"]` says. It may pause at an epoch."""

    def __init__(self, config, *inputs, pause_after=None):
        self.config, self.inputs, self.pause_after = config, inputs, pause_after
        self.out = self.output_path("losses.txt")
        self.out_config = self.output_path("learn.config")

    def tasks(self):
        yield Task("run", resume="run", rqmt={"cpu": 1, "time": 2})

    def run(self):
        File(self.out_config).write_text(repr(self.config))
        losses = [f"{1 / (1 + epoch * self.config['rate'])}\n" for epoch in range(1, 5)]
        if self.pause_after:
            File(self.out).write_text("".join(losses[: self.pause_after]))
            print("pausing", flush=True)
            wait_for("open")
        File(self.out).write_text("".join(losses))

    def score_curves(self):
        return {"dev_loss": dict(enumerate(map(float, File(self.out).read_text().split()), 1))}

    def completed_fraction(self):
        return len(self.score_curves()["dev_loss"]) / 4 if os.path.exists(self.out) else 0
