"""Lists, installs or removes a toolchain on a board, as `runners/src/install` does locally.

The task is a line of JSON on standard input. The answer follows a NUL on standard output.
"""

import fcntl
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any, Dict, List

from prelude import MARKER, is_installed, python_of, toolchains


class Problem(Exception):
    pass


def find_python(wanted: List[str]) -> str:
    for version in wanted:
        places = ("~/.pyenv/versions/*", "~/.local/share/uv/python/*", "~/.local")
        patterns = [os.path.expanduser(f"{place}/bin/python{version}") for place in places]
        elsewhere = [path for pattern in patterns for path in glob.glob(pattern)]
        for python in filter(None, [shutil.which("python" + version), sys.executable, *elsewhere]):
            script = "import sys; print('%d.%d' % sys.version_info[:2], end='')"
            if (
                subprocess.run([python, "-I", "-c", script], capture_output=True).stdout
                == version.encode()
            ):
                return python
    raise Problem(f"it needs Python {' or '.join(wanted)}, and the board has none")


def build(folder: str, environment: Dict[str, Any], lock: int) -> None:
    def run(step: str, *command: str) -> None:
        # Each program holds the lock too, in case it outlives the connection.
        if subprocess.run(command, stdin=lock, stdout=sys.stderr).returncode:
            raise Problem(f"{step} failed, as shown above")

    run("making a virtual environment", find_python(environment["python"]), "-m", "venv", folder)
    pip = [python_of(folder), "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    for arguments in environment["steps"]:
        run("installing " + " ".join(arguments), *pip, *arguments)


def discard(folder: str) -> None:
    if os.path.exists(os.path.join(folder, MARKER)):
        os.remove(os.path.join(folder, MARKER))
    if os.path.exists(folder):
        shutil.rmtree(folder)


def interrupt_at_end_of_input() -> None:
    """The input ends when opgauge is asked to stop, and when the connection is lost."""
    main = threading.get_ident()

    def watch() -> None:
        while os.read(0, 4096):
            pass
        signal.pthread_kill(main, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


def perform(task: Dict[str, Any]) -> List[str]:
    """Gives the versions that were listed, installed or removed."""
    parent = os.path.join(toolchains(), task["toolchain"])
    if task["action"] == "list":
        return [
            os.path.basename(f) for f in glob.glob(glob.escape(parent) + "/*") if is_installed(f)
        ]
    version = task["version"]
    folder = os.path.join(parent, version)
    if task["action"] == "remove" and not os.path.exists(folder):
        return []
    os.makedirs(parent, exist_ok=True)
    lock = os.open(os.path.join(parent, f".{version}.lock"), os.O_RDWR | os.O_CREAT, 0o666)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if task["action"] == "remove":
        discard(folder)
    elif not is_installed(folder):
        os.environ.pop("PYTHONPATH", None)
        discard(folder)
        try:
            interrupt_at_end_of_input()
            for environment in task["environments"]:
                build(os.path.join(folder, environment["folder"]), environment, lock)
        except (Problem, KeyboardInterrupt):
            discard(folder)
            raise
        with open(os.path.join(folder, MARKER), "w") as marker:
            marker.write("format = 1\n")
    return [version]


try:
    answer: Dict[str, Any] = {"Ok": perform(json.loads(sys.stdin.buffer.readline()))}
except (OSError, Problem) as error:
    answer = {"Err": str(error)}
except KeyboardInterrupt:
    answer = {"Err": "it was interrupted"}
print("\0" + json.dumps(answer))
