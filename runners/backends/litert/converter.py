"""Serves onnx2tf in its own environment: a line of JSON in, and one out, for each model.

It is slow to start and keeps state, so it starts once, and each model is converted in a fork.
"""

import gc
import json
import os
import sys
from typing import Any, Dict

import driver
import onnx
import onnx.parser

WARM_UP = '<ir_version: 8, opset_import: ["": 13]> g (float[2] x) => (float[2] y) { y = Relu(x) }'


def convert(request: Dict[str, Any]) -> None:
    os.chdir(request["folder"])
    try:
        shapes = driver.convert(request["model"], request["shapes"], request["flat"])
    except (Exception, SystemExit) as error:
        print("onnx2tf:", type(error).__name__ + ":", *str(error).split(), flush=True)
        os._exit(1)
    with open("shapes.json", "w") as file:
        json.dump(shapes, file)
    os._exit(0)


def main() -> None:
    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as replies:
        onnx.save(onnx.parser.parse_model(WARM_UP), "warm-up.onnx")
        driver.convert("warm-up.onnx", {"x": [2]}, flat=False)
        gc.freeze()
        print(json.dumps(sys.modules["onnx2tf"].__version__), file=replies)
        for line in sys.stdin:
            child = os.fork()
            if child == 0:
                convert(json.loads(line))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies)


if __name__ == "__main__":
    main()
