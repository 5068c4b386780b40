"""The ways in which an adapter can say that there is no answer."""

import signal


class Failed(Exception):
    """The toolchain failed. The manifest's patterns may find a refusal or a cause in the log.

    Any other exception is treated alike, so a vendor's own need not be caught.
    """

    kind = "error"


class Unsupported(Failed):
    """The toolchain declined the operator, type or opset."""

    kind = "unsupported"


class Skipped(Failed):
    """The adapter cannot carry this case. The toolchain is not blamed."""

    kind = "skipped"


class Unavailable(Failed):
    """The toolchain or the requested device cannot be used at all."""

    kind = "unavailable"


class Crashed(Failed):
    """A program of the toolchain died."""

    kind = "crash"


def check_exit(program: str, status: int) -> None:
    """Raises unless a program succeeded. `status` is as `subprocess` gives it."""
    if status < 0:
        raise Crashed(f"{program} was killed by {signal.Signals(-status).name}")
    if status > 0:
        raise Failed(f"{program} exited with status {status}")
