"""Writes models that hold ONNX Runtime's own operators: fused_models.py MODELS.

MODELS has all-MiniLM-L6-v2 in minilm/, and the weights of SmolLM2-135M in smollm2-weights/. Each
result goes to MODELS/fused/NAME.onnx, unless it is there already.
"""

import json
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

MODELS = Path(sys.argv[1])
MINILM, FUSED = MODELS / "minilm/model.onnx", MODELS / "fused"
CONTRIB = "com.microsoft"


def session_optimised(source: Path, out: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(out)
    onnxruntime.InferenceSession(str(source), options)


def transformer_optimised(source: Path, out: Path) -> None:
    model = optimizer.optimize_model(str(source), "bert", 12, 384, opt_level=0)
    model.save_model_to_file(str(out))


def dynamic(source: Path, out: Path) -> None:
    options = {"DefaultTensorType": TensorProto.FLOAT}
    quantization.quantize_dynamic(source, out, extra_options=options)


class Sentences:
    """Calibration data for MiniLM."""

    def __init__(self) -> None:
        self.left = list(np.random.default_rng(0).integers(1000, 30000, (4, 1, 16)))

    def get_next(self) -> Optional[Dict[str, Any]]:
        if not self.left:
            return None
        ids = self.left.pop()
        mask = (np.arange(16) < 13).astype(np.int64)[None]
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


def static(form: Any) -> Callable[[Path, Path], None]:
    unsigned = quantization.QuantType.QUInt8
    return lambda source, out: quantization.quantize_static(
        source, out, Sentences(), form, activation_type=unsigned, weight_type=unsigned
    )


def in_4_bits(model: onnx.ModelProto, out: Path, *ops: str) -> None:
    quantiser = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=ops)
    quantiser.process()
    onnx.save(quantiser.model.model, out)


def bf16_tensors(path: Path) -> Dict[str, Any]:
    """The tensors of a safetensors file, in f32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        halves = np.frombuffer(data, "<u2", (end - first) // 2, start + first)
        tensors[name] = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
    return tensors


def llama(folder: Path) -> onnx.ModelProto:
    """A Llama with a cache, in the operators that exports for ONNX Runtime use."""
    config = json.loads((folder / "config.json").read_text())
    weights = bf16_tensors(folder / "model.safetensors")
    heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
    width, epsilon = config["hidden_size"] // heads, config["rms_norm_eps"]
    nodes: List[onnx.NodeProto] = []
    stored: List[TensorProto] = []

    def constant(name: str, value: Any) -> str:
        stored.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def node(op: str, inputs: List[str], **attributes: Any) -> str:
        name = f"{op}_{len(nodes)}"
        outputs = [name, *attributes.pop("more", [])]
        nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return name

    def linear(x: str, name: str) -> str:
        return node("MatMul", [x, constant(name, weights[f"{name}.weight"].T)])

    def normalised(x: str, residual: Optional[str], name: str) -> List[str]:
        """The normalised sum, and the sum."""
        gain, total = constant(name, weights[f"{name}.weight"]), f"{name}.sum"
        if residual is None:
            return [node("SimplifiedLayerNormalization", [x, gain], epsilon=epsilon), x]
        op, more = "SkipSimplifiedLayerNormalization", ["", "", total]
        return [node(op, [residual, x, gain], domain=CONTRIB, epsilon=epsilon, more=more), total]

    def declared(name: str, shape: List[Any], dtype: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, dtype, shape)

    inputs = [
        declared("input_ids", ["batch", "new"], TensorProto.INT64),
        declared("attention_mask", ["batch", "total"], TensorProto.INT64),
    ]
    outputs = [declared("logits", ["batch", "new", config["vocab_size"]])]
    one = constant("one", [1])
    lengths = node("Sub", [node("ReduceSum", ["attention_mask", one]), one])
    total = node("Slice", [node("Shape", ["attention_mask"]), one, constant("two", [2])])
    frequencies = config["rope_theta"] ** (-np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies)
    positions = [node("Cast", [length], to=TensorProto.INT32) for length in (lengths, total)]
    positions += [constant(f.__name__, f(angles).astype(np.float32)) for f in (np.cos, np.sin)]

    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    x = node("Gather", [constant("embeddings", weights["lm_head.weight"]), "input_ids"])
    residual = None
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        x, residual = normalised(x, residual, f"{layer}.input_layernorm")
        past = [f"past_key_values.{index}.{part}" for part in ("key", "value")]
        present = [f"present.{index}.{part}" for part in ("key", "value")]
        inputs += [declared(name, ["batch", shared, "past", width]) for name in past]
        outputs += [declared(name, ["batch", shared, "total", width]) for name in present]
        x = node(
            "GroupQueryAttention",
            [linear(x, f"{layer}.self_attn.{part}_proj") for part in "qkv"] + past + positions,
            domain=CONTRIB,
            num_heads=heads,
            kv_num_heads=shared,
            do_rotary=1,
            more=present,
        )
        x = linear(x, f"{layer}.self_attn.o_proj")
        x, residual = normalised(x, residual, f"{layer}.post_attention_layernorm")
        gate, up = linear(x, f"{layer}.mlp.gate_proj"), linear(x, f"{layer}.mlp.up_proj")
        x = node("Mul", [node("Mul", [gate, node("Sigmoid", [gate])]), up])
        x = linear(x, f"{layer}.mlp.down_proj")
    linear(normalised(x, residual, "model.norm")[0], "lm_head")
    nodes[-1].output[0] = "logits"
    graph = helper.make_graph(nodes, "llama", inputs, outputs, stored)
    imports = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=imports)


#: Each model's tool, and what that is given. Later ones may start from earlier ones.
RECIPES: Dict[str, Any] = {
    "minilm-session": (session_optimised, MINILM),
    "minilm-transformer": (transformer_optimised, MINILM),
    "minilm-dynamic": (dynamic, MINILM),
    "minilm-dynamic-session": (session_optimised, FUSED / "minilm-dynamic.onnx"),
    "minilm-transformer-dynamic": (dynamic, FUSED / "minilm-transformer.onnx"),
    "minilm-static": (static(quantization.QuantFormat.QOperator), MINILM),
    "minilm-static-qdq": (static(quantization.QuantFormat.QDQ), MINILM),
    "minilm-4-bit": (lambda source, out: in_4_bits(onnx.load(source), out, "MatMul"), MINILM),
    "smollm2-4-bit": (
        lambda source, out: in_4_bits(llama(source), out, "MatMul", "Gather"),
        MODELS / "smollm2-weights",
    ),
}

if __name__ == "__main__":
    FUSED.mkdir(exist_ok=True)
    for name, (tool, source) in RECIPES.items():
        if not (FUSED / f"{name}.onnx").exists():
            tool(source, FUSED / "partial.onnx")
            (FUSED / "partial.onnx").rename(FUSED / f"{name}.onnx")
