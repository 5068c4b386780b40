"""The program that installs on a board, with a shell script in place of Python and pip."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PYTHON = """#!/bin/sh
case "$2" in
    -c) printf 0.0 ;;
    venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    pip) echo working && exec sleep 600 ;;
esac
"""


class Install(unittest.TestCase):
    def test_the_end_of_its_input_undoes_an_install(self) -> None:
        with tempfile.TemporaryDirectory() as home:
            Path(home, "python0.0").write_text(PYTHON)
            Path(home, "python0.0").chmod(0o755)
            variables = dict(os.environ, OPGAUGE_HOME=home, PATH=f"{home}:{os.environ['PATH']}")
            program = [sys.executable, "-B", str(Path(__file__).parents[1] / "board/install.py")]
            environments = [{"folder": "", "python": ["0.0"], "steps": [["acme"]]}]
            task = dict(action="install", toolchain="acme", version="1", environments=environments)
            pipe = subprocess.PIPE
            with subprocess.Popen(
                program, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, text=True
            ) as install:
                print(json.dumps(task), file=install.stdin, flush=True)
                self.assertEqual(install.stderr.readline(), "working\n")
                self.assertTrue(Path(home, "toolchains/acme/1").exists())
                # This ends only once pip has, since that shares the pipe.
                self.assertIn("interrupted", install.communicate()[0])
            self.assertFalse(Path(home, "toolchains/acme/1").exists())
