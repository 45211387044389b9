"""Convert some layers of a LiteRT model to 8-bit integers, in which they run about twice as fast.

This is post-training quantisation: weights get a scale for each channel, and
activations a scale and a zero point for each tensor.
"""

from collections.abc import Container, Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray

_OPERATOR = schema.BuiltinOperator
_CHANNEL_AXIS = {_OPERATOR.CONV_2D: 0, _OPERATOR.DEPTHWISE_CONV_2D: 3}  # of their weights
_RELU6 = (0, 6)  # the range of an activation for which none is given
_MIN_WEIGHT = 1e-5  # for a channel's scale, so that a dead one's bias fits in 32 bits


def quantise(
    content: bytes, layers: Container[int], ranges: Mapping[int, tuple[float, float]]
) -> bytes:
    """Quantise a model whose weights are stored in half precision.

    Parameters
    ----------
    content
        The model's file.
    layers
        The layers to convert, by the numbers of their output tensors.
    ranges
        The lowest and highest value of each of their activations that is not from a ReLU6.
    """
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = _Rewriter(model, ranges)
    for layer in model.subgraphs[0].operators:
        graph.add(layer, as_integers=layer.outputs[0] in layers)
    model.subgraphs[0].operators = graph.layers
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _Rewriter:
    """Lists a model's layers anew, with conversions wherever integers and floats meet."""

    def __init__(self, model: Any, ranges: Mapping[int, tuple[float, float]]) -> None:
        self._model, self._tensors, self._ranges = model, model.subgraphs[0].tensors, ranges
        self.layers: list[Any] = []
        self._weights: dict[int, NDArray[np.float16]] = {}
        self._twins: dict[int, int] = {}  # the integer tensor for one of floats
        self._only_integers: set[int] = set()

    def add(self, layer: Any, *, as_integers: bool) -> None:
        code = self._model.operatorCodes[layer.opcodeIndex]
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        inputs, output = layer.inputs.tolist(), int(layer.outputs[0])
        if kind == _OPERATOR.DEQUANTIZE:
            stored = self._tensors[inputs[0]]
            data = self._model.buffers[stored.buffer].data
            self._weights[output] = data.view(np.float16).reshape(stored.shape)
        elif as_integers:
            for place in range(2 if kind == _OPERATOR.ADD else 1):
                if inputs[place] not in self._twins:
                    self._convert(_OPERATOR.QUANTIZE, inputs[place], self._twin(inputs[place]))
                inputs[place] = self._twins[inputs[place]]
            if kind in _CHANNEL_AXIS:
                inputs[1:] = self._weights_and_bias(inputs, _CHANNEL_AXIS[kind])
            layer.inputs, layer.outputs = inputs, [self._twin(output)]
            self._only_integers.add(output)
        else:
            for tensor in sorted(self._only_integers.intersection(inputs)):
                self._convert(_OPERATOR.DEQUANTIZE, self._twins[tensor], tensor)
                self._only_integers.remove(tensor)
        self.layers.append(layer)

    def _twin(self, tensor: int) -> int:
        low, high = self._ranges.get(tensor, _RELU6)
        scale = (high - low) / 255
        self._twins[tensor] = self._tensor(
            self._tensors[tensor].shape, schema.TensorType.INT8, [scale], round(-128 - low / scale)
        )
        return self._twins[tensor]

    def _weights_and_bias(self, inputs: list[int], axis: int) -> list[int]:
        source, weights, bias = inputs
        kernel = self._weights[weights].astype(np.float32)
        others = tuple(set(range(kernel.ndim)) - {axis})
        scale = np.abs(kernel).max(axis=others, keepdims=True).clip(_MIN_WEIGHT) / 127
        bias_scale = scale.ravel() * self._tensors[source].quantization.scale[0]
        kernel_levels = np.rint(kernel / scale).astype(np.int8)
        bias_levels = np.rint(self._weights[bias] / bias_scale).clip(-2e9, 2e9).astype(np.int32)
        return [
            self._tensor(kernel.shape, schema.TensorType.INT8, scale, 0, axis, kernel_levels),
            self._tensor(bias_scale.shape, schema.TensorType.INT32, bias_scale, 0, 0, bias_levels),
        ]

    def _tensor(
        self,
        shape: ArrayLike,
        kind: int,
        scale: ArrayLike,
        zero: int,
        axis: int = 0,
        data: NDArray[Any] | None = None,
    ) -> int:
        """Add a quantised tensor to the model, and return its number."""
        scales = np.ravel(scale).astype(np.float32)
        levels = schema.QuantizationParametersT(
            scale=scales, zeroPoint=np.full(len(scales), zero), quantizedDimension=axis
        )
        tensor = schema.TensorT(np.array(shape, np.int32), kind, quantization=levels)
        if data is not None:
            tensor.buffer = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _convert(self, kind: int, source: int, target: int) -> None:
        codes = self._model.operatorCodes
        codes.append(schema.OperatorCodeT(kind, version=2, builtinCode=kind))
        self.layers.append(schema.OperatorT(len(codes) - 1, [source], [target]))
