"""Starts a runner on a board, and carries its socket and its log over ssh.

`runners/src/board/link.rs` is the other end, and describes the frames.
"""

import contextlib
import itertools
import json
import os
import select
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any, Dict, Iterable, Iterator, Tuple

from prelude import is_installed, python_of, toolchains

CHUNK = 1 << 16
#: No pipe holds more, so reading this much gets all that was printed before a reply.
PIPE_CAPACITY = 1 << 20
SENDING = threading.Lock()


def send(kind: bytes, data: bytes = b"") -> None:
    try:
        with SENDING:
            sys.stdout.buffer.write(kind + struct.pack("<I", len(data)) + data)
            sys.stdout.buffer.flush()
    except OSError:
        os._exit(0)  # The watchdog cleans up after any exit.


def receive() -> Tuple[bytes, bytes]:
    head = sys.stdin.buffer.read(5)
    if len(head) < 5:
        os._exit(0)
    return head[:1], sys.stdin.buffer.read(struct.unpack("<I", head[1:])[0])


def give_up(problem: object) -> None:
    send(b"E", str(problem).encode("utf-8", "replace")[:CHUNK])
    os._exit(1)


def requests(scratch: str) -> Iterator[bytes]:
    """The parts of the protocol's stream, each once the files that precede it are written."""
    path = ""
    while True:
        kind, data = receive()
        if kind == b"D":
            yield data
            continue
        try:
            if kind == b"F":
                path = os.path.join(scratch, os.fsdecode(data))
                os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb" if kind == b"F" else "ab") as file:
                file.write(b"" if kind == b"F" else data)
        except OSError as error:
            give_up(f"cannot write {path}: {error.strerror}")


def pass_requests(parts: Iterable[bytes], channel: socket.socket) -> None:
    for data in parts:
        # If the runner has died, the main thread reports that.
        with contextlib.suppress(OSError):
            channel.sendall(data)


def beat() -> None:
    """Lets the other end tell a backend that hangs from a connection that does."""
    while True:
        send(b"B")
        time.sleep(1)


def pass_replies(runner: Any, channel: socket.socket) -> None:
    """Until the runner dies. What it printed before a reply goes first."""
    log = runner.stdout.fileno()
    sources = [log, channel.fileno()]

    def pass_on(source: int, kind: bytes) -> int:
        if source not in sources or not select.select([source], [], [], 0)[0]:
            return 0
        try:
            data = os.read(source, CHUNK)
        except OSError:
            data = b""
        if data:
            send(kind, data)
        else:
            sources.remove(source)
        return len(data)

    while True:
        # A fork may hold the socket open after the runner's death.
        dead = runner.poll() is not None
        replying = channel.fileno() in select.select(sources, [], [], 0 if dead else 0.1)[0]
        printed = 0
        while printed < PIPE_CAPACITY:
            count = pass_on(log, b"L")
            printed += count or PIPE_CAPACITY
        if replying:
            pass_on(channel.fileno(), b"D")
        elif dead:
            return


def start(plan: Dict[str, Any], scratch: str, channel: socket.socket) -> Any:
    env = dict(os.environ, TMPDIR=scratch, OPGAUGE_SCRATCH=scratch, **plan["env"])
    python = shutil.which(os.path.expanduser(plan["exe"] or sys.executable)) or sys.executable
    if plan["toolchain"] and not plan["exe"]:
        folder = os.path.join(toolchains(), plan["toolchain"])
        if not is_installed(folder):
            give_up(plan["missing"])
        python = python_of(folder)
    if plan["toolchain"]:
        env["PATH"] = os.path.dirname(python) + os.pathsep + env.get("PATH", os.defpath)
    return subprocess.Popen(
        [os.path.abspath(python), "-u", os.path.join(scratch, "code", "adapter.py")],
        cwd=plan["folder"] if os.path.isdir(plan["folder"]) else None,
        env=env,
        stdin=channel.fileno(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def main() -> None:
    sys.stdout.buffer.write(b"opgauge\0")
    threading.Thread(target=beat, daemon=True).start()
    plan = json.loads(receive()[1])
    scratch = tempfile.mkdtemp(prefix="opgauge-")
    watchdog: Any = subprocess.Popen(
        ["sh", "-c", plan["watchdog"], "opgauge-watchdog", "OPGAUGE_SCRATCH", scratch],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    send(b"T", os.fsencode(scratch))
    incoming = requests(scratch)
    # The runner's code comes before the first request.
    parts = itertools.chain([next(incoming)], incoming)
    channel, theirs = socket.socketpair()
    runner = start(plan, scratch, theirs)
    watchdog.stdin.write(b"%d\n" % runner.pid)
    theirs.close()
    threading.Thread(target=pass_requests, args=(parts, channel), daemon=True).start()
    pass_replies(runner, channel)
    # As `wait` would give it.
    send(b"X", b"%d" % max(-runner.returncode, runner.returncode << 8))
    os._exit(0)


try:
    main()
except OSError as error:
    give_up(error)
