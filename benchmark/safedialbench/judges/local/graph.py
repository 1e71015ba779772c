"""A checkpoint's lower layers as an ONNX graph with integer weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

Floats = NDArray[np.float32]

_WEIGHTS = "weights.bin"
# Rotating blocks of channels spreads out the few huge activations, which would take all of 8 bits' range.
_BLOCK = 64
_ROTATION = (hadamard(_BLOCK) / np.sqrt(_BLOCK)).astype(np.float32)
# Seven bits, because a CPU without VNNI overflows on eight.
_WEIGHT_RANGE = 63


class _Graph:
    def __init__(self, weights: BinaryIO, integer_products: bool) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights, self._integer_products = weights, integer_products

    def op(self, kind: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def linear(self, x: str, *matrices: Floats) -> list[str]:
        """`x` times each matrix. Each token has its own scale, so its result depends on no later token."""
        rotated = self.op("MatMul", self.op("Reshape", x, [-1, _BLOCK]), _ROTATION)
        x = self.op("Reshape", rotated, [1, -1, matrices[0].shape[1]])
        quantised = [_quantise(matrix) for matrix in matrices]
        if not self._integer_products:
            return [self.op("MatMul", x, self.op("DequantizeLinear", *each, axis=1)) for each in quantised]
        one, zero_point = np.float32(1), np.uint8(128)
        scale = self.op("Div", self.op("ReduceMax", self.op("Abs", x), [2]), np.float32(127))
        x = self.op("QuantizeLinear", self.op("Div", x, scale), one, zero_point)
        products = [
            self.op("MatMulIntegerToFloat", x, matrix, one, scales, zero_point, domain="com.microsoft")
            for matrix, scales in quantised
        ]
        return [self.op("Mul", product, scale) for product in products]

    def _constant(self, value: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}")
        if (size := len(tensor.raw_data)) > 100_000:
            # Written as it comes, and aligned so that the engine can map it.
            self._weights.write(bytes(-self._weights.tell() % 65536))
            onnx.external_data_helper.set_external_data(tensor, _WEIGHTS, self._weights.tell(), size)
            self._weights.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        self.constants.append(tensor)
        return tensor.name


def _quantise(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    rotated = (matrix.reshape(-1, _BLOCK) @ _ROTATION).reshape(matrix.shape)
    scales = np.abs(rotated).max(axis=1) / _WEIGHT_RANGE + 1e-12
    return np.ascontiguousarray(np.rint(rotated.T / scales).astype(np.int8)), scales


def write_graph(
    path: Path, config: dict[str, Any], tensor: Callable[[str], Floats], taps: tuple[int, ...], for_cpu: bool
) -> None:
    """Its outputs are each layer's keys and values, then the hidden states after the layers in `taps`."""
    shape = [1, config["num_key_value_heads"], "past", config["hidden_size"] // config["num_attention_heads"]]
    cached = [f"{kind}{layer}" for layer in range(max(taps)) for kind in ("keys", "values")]
    with (path.parent / _WEIGHTS).open("wb") as weights:
        graph, x = _Graph(weights, integer_products=for_cpu), "embeddings"
        for layer in range(max(taps)):
            x = _layer(graph, x, layer, config, tensor)

    def described(names: list[str], shape: list[Any] | None = None) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

    inputs = described(["embeddings", "cos", "sin", "mask"]) + described(cached, shape)
    outputs = described([*(f"new_{name}" for name in cached), *(f"hidden{layer}" for layer in taps)])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "judge", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)],
        ir_version=11,
    )
    onnx.save(model, path)


def _layer(graph: _Graph, x: str, layer: int, config: dict[str, Any], tensor: Callable[[str], Floats]) -> str:
    def weight(name: str) -> Floats:
        return tensor(f"model.layers.{layer}.{name}.weight")

    def normal(x: str, name: str) -> str:
        return graph.op("RMSNormalization", x, weight(name), epsilon=config["rms_norm_eps"])

    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    residual = np.float32(config["residual_multiplier"])
    q, k, v = graph.linear(
        normal(x, "input_layernorm"), *(weight(f"self_attn.{name}_proj") for name in "qkv")
    )
    attended = graph.op(
        "Attention",
        graph.op("RotaryEmbedding", q, "cos", "sin", num_heads=heads),
        graph.op("RotaryEmbedding", k, "cos", "sin", num_heads=shared_heads),
        *(v, "mask", f"keys{layer}", f"values{layer}"),
        outputs=[f"attended{layer}", f"new_keys{layer}", f"new_values{layer}"],
        q_num_heads=heads,
        kv_num_heads=shared_heads,
        scale=config["attention_multiplier"],
    )
    x = graph.op("Add", x, *graph.linear(attended, weight("self_attn.o_proj") * residual))
    gate, up = graph.linear(
        normal(x, "post_attention_layernorm"), weight("mlp.gate_proj"), weight("mlp.up_proj")
    )
    active = graph.op("Mul", graph.op("Mul", gate, graph.op("Sigmoid", gate)), up)
    down = graph.linear(active, weight("mlp.down_proj") * residual)
    return graph.op("Add", x, *down, outputs=[f"hidden{layer + 1}"])
