#!/usr/bin/env python3
"""Checks every model in a folder written by `opgauge export` with onnx.checker's full check.

The full check runs shape inference, so it also compares each output's declared type and shape,
which come from opgauge's reference, with ONNX's own. The checker has no schema for a contrib
operator, and checks only the graph around it.

Exit status: 0 every model is valid, 1 one is not, 2 there is no model.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Optional

import onnx


def fault(path: Path) -> Optional[str]:
    """What the checker has against a model, if anything."""
    model = onnx.load(str(path))
    for node in model.graph.node:
        # ONNX Runtime put this operator of its own in the default domain.
        if node.op_type == "SimplifiedLayerNormalization":
            node.domain = "ai.onnxruntime"
            model.opset_import.add(domain=node.domain, version=1)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="the folder that `opgauge export` wrote")
    root = parser.parse_args().export
    models = sorted(root.rglob("model.onnx"))
    if not models:
        print(f"{root}: no model.onnx here", file=sys.stderr)
        return 2
    invalid = 0
    with ProcessPoolExecutor() as pool:
        for path, cause in zip(models, pool.map(fault, models, chunksize=256)):
            if cause is not None:
                invalid += 1
                print(f"{path.parent.relative_to(root).as_posix()}: {cause}")
    print(f"{len(models) - invalid} of {len(models)} models are valid")
    return 1 if invalid else 0


if __name__ == "__main__":
    sys.exit(main())
