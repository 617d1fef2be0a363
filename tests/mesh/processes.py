"""Running programs, and waiting for their effects."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]

PATIENCE_SECS = 90
LOGS = Path(os.environ["REDAN_MESH_LOGS"])
STARTED: dict[subprocess.Popen[bytes], str] = {}


class Failed(AssertionError):
    """A program ended with an error."""


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    """Gives standard output."""
    done = subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        text=True,
        capture_output=True,
        timeout=PATIENCE_SECS,
        check=False,
    )
    if done.returncode:
        raise Failed(f"{command}: {done.stderr}")
    return done.stdout


@contextlib.contextmanager
def running(name: str, command: Command, cwd: Path | None = None) -> Iterator[int]:
    """Gives the id of the process."""
    with (LOGS / f"{name}.log").open("a") as log:
        process = subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log)
    STARTED[process] = name
    try:
        yield process.pid
    finally:
        del STARTED[process]
        process.kill()
        process.wait()


def in_container(
    command: Command, mounts: Mapping[str, Path], env: Mapping[str, str]
) -> Command:
    """The command with a file system and an environment of its own, on the same network."""
    box: list[str | Path] = [
        "bwrap",
        "--die-with-parent",
        "--unshare-pid",
        "--clearenv",
    ]
    for path in ["/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/resolv.conf"]:
        box += ["--ro-bind-try", path, path]
    box += ["--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    box += ["--tmpfs", "/tmp", "--tmpfs", "/usr/local/bin"]
    for path, source in sorted(mounts.items()):
        box += ["--bind", source, path]
    for name, value in {
        "PATH": "/usr/local/bin:/usr/bin",
        "HOME": "/tmp",
        **env,
    }.items():
        box += ["--setenv", name, value]
    return [*box, *command]


def until(what: str, probe: Callable[[], T]) -> T:
    """Gives the probe's first true result. A failed assertion or connection counts as not yet."""
    deadline = time.monotonic() + PATIENCE_SECS
    last: object = None
    while time.monotonic() < deadline:
        ended = [
            name for process, name in STARTED.items() if process.poll() is not None
        ]
        assert not ended, f"{ended} ended; logs are in {LOGS}"
        try:
            if result := probe():
                return result
            last = result
        except (AssertionError, OSError) as error:
            last = error
        time.sleep(0.3)
    raise AssertionError(
        f"gave up waiting for {what}; last: {last}; logs are in {LOGS}"
    )


def becomes(expected: object, probe: Callable[[], object]) -> None:
    def matches() -> bool:
        found = probe()
        assert found == expected, found
        return True

    until(repr(expected), matches)
