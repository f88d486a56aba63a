"""A real Slurm cluster of two nodes on this machine, which lives in one folder and listens on loopback only.

    with slurm_cluster(folder) as cluster:
        subprocess.run(["sbatch", ...], env={**os.environ, **cluster.environment})

The nodes share this machine's disk and host name. They differ in SLURMD_NODENAME and in TMPDIR.
"""

import contextlib
import ipaddress
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

NODES = ("n1", "n2")
CPUS, MEGABYTES, GPUS = 16, 32000, 2  # what each node claims to have

_SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
_LONGEST_FOLDER = 80  # it holds Unix sockets, whose paths are short


def obstacle():
    """Why no cluster can be started here, if so."""
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_SEARCH_PATH)]:
        return f"{missing[0]} is not installed; on Debian: apt-get install slurmctld slurmd slurm-client munge"
    if os.geteuid() != 0:
        return "Slurm's daemons have to run as root"
    with contextlib.suppress(OSError):
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return None
    return "Slurm listens on the address of this host's name, which is not a loopback address"


@contextlib.contextmanager
def slurm_cluster(folder, **options):
    """`options` are added to slurm.conf, as in `KillWait=30`. At the end, all jobs are cancelled."""
    if reason := obstacle():
        raise RuntimeError(reason)
    cluster = Cluster(Path(folder).resolve())
    try:
        cluster.start(options)
        yield cluster
    finally:
        cluster.stop()


class Cluster:
    """The partition `main` is the default, `short` allows 5 minutes, and jobs in `urgent` preempt the others."""

    def __init__(self, folder):
        if len(str(folder)) > _LONGEST_FOLDER or shlex.quote(str(folder)) != str(folder):
            raise ValueError(f"Slurm needs a folder with a short and plain name, unlike {folder}")
        self.folder = folder
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        self._daemons = {}

    def call(self, *command):
        """What one of Slurm's commands prints."""
        done = subprocess.run(command, env={**os.environ, **self.environment}, capture_output=True, timeout=60)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def tmpdir(self, node):
        return self.folder / "tmp" / node

    def jobs(self, states="RUNNING"):
        """The ids, such as `7_1`."""
        return self.call("squeue", "--noheader", "--array", "--format=%i", f"--states={states}").split()

    def expire(self, job):
        """Bring about a real TIMEOUT. Slurm looks at time limits every 30 seconds.

        If it looked before a later end, the job would get only the warning, and leave in time.
        """
        command, environment = ["scontrol", "update", f"JobId={job}", "EndTime=now"], os.environ | self.environment
        # A "now" that is past when it arrives is refused.
        self._await(lambda: subprocess.call(command, env=environment, timeout=60) == 0, f"{job} got no end")

    def cancel_all(self):
        self.call("scancel", "--me")
        self._await(lambda: not self.call("squeue", "--noheader"), "the jobs did not end")

    def start(self, options):
        for place in ("state", *(f"{kind}/{node}" for kind in ("spool", "tmp") for node in NODES)):
            (self.folder / place).mkdir(parents=True)
        self._write_files(options)
        places = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        flags = [f"--{flag}={self.folder / name}" for flag, name in places.items()]
        self._spawn("munge", "munged", "--foreground", "--force", *flags)
        self._await((self.folder / "munge.socket").exists, "munged did not start")
        self.start_controller()
        for node in NODES:
            self._spawn(node, "slurmd", "-D", "-N", node)
        self.await_idle_nodes()

    def await_idle_nodes(self):
        states = ("sinfo", "--noheader", "--Node", "--partition=main", "--format=%T")
        self._await(lambda: self.call(*states).split() == ["idle"] * len(NODES), "the nodes did not come up")

    def start_controller(self):
        self._spawn("controller", "slurmctld", "-D")

    def stop_controller(self):
        self._end("controller")

    def stop(self):
        try:
            if "controller" in self._daemons:
                self.cancel_all()
        finally:
            for name in reversed(list(self._daemons)):
                self._end(name)

    def _write_files(self, options):
        folder = self.folder
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        # As many sites do it: Slurm adds what the prolog exports to each task's environment.
        (folder / "prolog").write_text(f'#!/bin/sh\necho "export TMPDIR={folder}/tmp/$SLURMD_NODENAME"\n')
        (folder / "prolog").chmod(0o755)
        for number, device in enumerate(("null", "zero")):  # each GPU needs a device file, of whatever kind
            (folder / f"gpu{number}").symlink_to(f"/dev/{device}")
        (folder / "gres.conf").write_text(f"Name=gpu Type=fake File={folder}/gpu[0-{GPUS - 1}]\n")
        controller_port, *ports = _free_ports(1 + len(NODES))
        lines = [f"{key}={value}" for key, value in (_options(folder, controller_port) | options).items()]
        for node, port in zip(NODES, ports, strict=True):
            address = f"NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}"
            lines.append(f"NodeName={node} {address} CPUs={CPUS} RealMemory={MEGABYTES} Gres=gpu:fake:{GPUS}")
        partitions = {"main": "Default=YES", "short": "MaxTime=5", "urgent": "PriorityTier=2"}
        lines += [f"PartitionName={name} Nodes=ALL {traits}" for name, traits in partitions.items()]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")

    def _spawn(self, name, program, *arguments):
        with open(self.folder / f"{name}.log", "ab") as log:
            self._daemons[name] = subprocess.Popen(
                ["setpriv", "--pdeathsig=TERM", program, *arguments],  # it ends with a test run that is killed
                env={"PATH": _SEARCH_PATH, **self.environment},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _end(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(10)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def _await(self, condition, complaint):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, f"{complaint}; see the logs in {self.folder}"
            time.sleep(0.1)


def _options(folder, port):
    return {
        "ClusterName": "test",
        "SlurmUser": "root",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": port,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # a requeued job rests until that has passed
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool/%n",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "TaskProlog": folder / "prolog",
        "MailProg": "/bin/true",
        # Containers offer no control groups, so processes are found, and their memory is limited, through /proc.
        "ProctrackType": "proctrack/linuxproc",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherFrequency": "task=1",
        "JobAcctGatherParams": "OverMemoryKill",
        "SlurmdParameters": "config_overrides",
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": 1000,
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
        "EnforcePartLimits": "NO",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "KillWait": 30,
        "MinJobAge": 3600,
        "ReturnToService": 2,
    }


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
