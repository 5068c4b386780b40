"""What opgauge's programs on a board share. They use only the standard library of Python 3.7."""

import os

MARKER = "opgauge-installed.toml"


def toolchains() -> str:
    """Where toolchains are kept: the folder that opgauge itself would use on this machine."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("OPGAUGE_HOME") or os.path.join(cache, "opgauge")
    return os.path.abspath(os.path.join(home, "toolchains"))


def python_of(folder: str) -> str:
    return os.path.join(folder, "bin", "python")


def is_installed(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, MARKER)) and os.path.isfile(python_of(folder))
