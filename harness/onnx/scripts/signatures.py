"""Writes the tables in data/, a line per operator version.

They come from the installed `onnx` and `onnxruntime`.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

SHORT_NAMES = {"float": "f32", "double": "f64", "float16": "f16", "bfloat16": "bf16"}
PREFIXES = (("float", "f"), ("uint", "u"), ("int", "i"))
#: The operators of ONNX's other domains that its node tests have.
OTHERS = """
    Adagrad Adam ArrayFeatureExtractor Binarizer FlexAttention LabelEncoder Momentum TreeEnsemble
""".split()
#: The operators of ONNX Runtime's own that its tools write into models.
CONTRIB = """
    Attention BiasGelu DequantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul
    EmbedLayerNormalization FastGelu FusedConv FusedGemm FusedMatMul GatherBlockQuantized Gelu
    GroupQueryAttention MatMulBnb4 MatMulIntegerToFloat MatMulNBits MultiHeadAttention NhwcMaxPool
    QAttention QEmbedLayerNormalization QGemm QLinearAdd QLinearAveragePool QLinearConcat
    QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax
    QLinearWhere QuantizeLinear QuickGelu RotaryEmbedding SkipLayerNormalization
    SkipSimplifiedLayerNormalization
""".split()


def short_type(spelling: str) -> str | None:
    """Turns `seq(tensor(uint8))` into `seq(u8)`; complex numbers and maps give None."""
    outer, _, name = spelling.removesuffix(")").partition("(")
    if outer in ("seq", "optional"):
        inner = short_type(name)
        return inner and f"{outer}({inner})"
    if outer != "tensor" or name.startswith("complex"):
        return None
    if name in SHORT_NAMES:
        return SHORT_NAMES[name]
    for long, short in PREFIXES:
        if name.startswith(long):
            return short + name.removeprefix(long)
    return name


def parameter(formal: Any) -> dict[str, Any]:
    row: dict[str, Any] = {"name": formal.name, "type": formal.type_str}
    if formal.option.name != "Single":
        row["arity"] = formal.option.name.lower()
    if not formal.is_homogeneous:
        row["mixed"] = True
    return row


def attribute(formal: Any) -> dict[str, Any]:
    row: dict[str, Any] = {"name": formal.name, "kind": formal.type.name.lower()}
    if formal.required:
        row["required"] = True
    if formal.default_value.name:
        value = onnx.helper.get_attribute_value(formal.default_value)
        if row["kind"] == "string":
            value = value.decode()
        elif row["kind"] == "strings":
            value = [item.decode() for item in value]
        row["default"] = {row["kind"]: value}
    return row


def signature(schema: Any) -> dict[str, Any]:
    formals = [*schema.inputs, *schema.outputs]
    types = {
        formal.type_str: " ".join(sorted(filter(None, map(short_type, formal.types))))
        for formal in formals
    }
    row: dict[str, Any] = {
        "op": schema.name,
        "since": schema.since_version,
        "inputs": [parameter(formal) for formal in schema.inputs],
        "outputs": [parameter(formal) for formal in schema.outputs],
        "attributes": [attribute(formal) for _, formal in sorted(schema.attributes.items())],
        "types": types,
    }
    if schema.domain:
        row["domain"] = schema.domain
    if schema.deprecated:
        row["deprecated"] = True
    return row


def contrib(schema: Any) -> SimpleNamespace:
    """One of ONNX Runtime's schemas, as `onnx` would spell it, under opgauge's name for it."""

    def formal(p: Any) -> SimpleNamespace:
        return SimpleNamespace(
            name=p.name,
            type_str=p.typeStr,
            types=p.types,
            option=p.option,
            is_homogeneous=p.isHomogeneous,
        )

    def declared(a: Any) -> SimpleNamespace:
        default = onnx.AttributeProto.FromString(a._default_value)
        return SimpleNamespace(name=a.name, type=a.type, required=a.required, default_value=default)

    return SimpleNamespace(
        name=f"{schema.domain}.{schema.name}" if onnx.defs.has(schema.name) else schema.name,
        domain=schema.domain,
        since_version=schema.since_version,
        deprecated=schema.deprecated,
        inputs=[formal(p) for p in schema.inputs],
        outputs=[formal(p) for p in schema.outputs],
        attributes={name: declared(a) for name, a in schema.attributes.items()},
    )


def write(name: str, schemas: list[Any]) -> None:
    schemas.sort(key=lambda schema: (schema.name, schema.since_version))
    lines = [json.dumps(signature(schema), separators=(",", ":")) + "\n" for schema in schemas]
    Path(__file__).parent.parent.joinpath("data", name).write_text("".join(lines))


def main() -> None:
    standard = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain == ""]
    write("signatures.jsonl", standard)
    others = [s for s in onnx.defs.get_all_schemas_with_history() if s.name in OTHERS]
    write("domains.jsonl", others)
    wanted = {("com.microsoft", name) for name in CONTRIB} | {("", "SimplifiedLayerNormalization")}
    schemas = [s for s in get_all_operator_schema() if (s.domain, s.name) in wanted]
    write("contrib.jsonl", [contrib(schema) for schema in schemas])


if __name__ == "__main__":
    main()
