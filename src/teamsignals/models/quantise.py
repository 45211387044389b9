"""Convert some layers of a LiteRT model to 8-bit integers, in which they run about twice as fast.

This is post-training quantisation: weights get a scale for each channel, and activations a scale
and a zero point for each tensor. Linear activations are first centred on each channel's mean, which
would otherwise take up most of the 256 levels. Biases make up for that, and for the mean error of
the rounded weights. The means come from one run on a picture of noise.
"""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import ArrayLike, NDArray

from teamsignals.core.signal import FloatArray

_OPERATOR = schema.BuiltinOperator
_CHANNEL_AXIS = {_OPERATOR.CONV_2D: 0, _OPERATOR.DEPTHWISE_CONV_2D: 3}  # of their weights
_RELU6 = (0.0, 6.0)  # the range of that activation
_MIN_WEIGHT = 1e-5  # for a channel's scale, so that a dead one's bias fits in 32 bits
_NOISE_CELLS = (4, 8, 16, 32, 64)  # pixels a side: detail at every scale, as in a real picture
_NOISE_SD = (0.12, 0.04)  # of brightness and of colour at each scale, in pixels from 0 to 1


def quantise(content: bytes, layers: Container[int], limits: Mapping[int, float]) -> bytes:
    """Quantise a model of square RGB pictures, whose weights are stored in half precision.

    Parameters
    ----------
    content
        The model's file.
    layers
        The layers to convert, by the numbers of their output tensors. Whatever passes between them
        and the other layers must be from a ReLU6.
    limits
        For each of their linear activations, how far it gets from its channels' means.
    """
    floats = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    floats.allocate_tensors()
    (picture,) = floats.get_input_details()
    floats.set_tensor(picture["index"], _noise(picture["shape"][1])[None])
    floats.invoke()
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, rewriter = model.subgraphs[0], _Rewriter(model, floats, limits)
    for layer in graph.operators:
        rewriter.add(layer, as_integers=layer.outputs[0] in layers)
    graph.operators = rewriter.layers
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _noise(side: int) -> FloatArray:
    """Make a fixed picture with about the contrast of real ones."""
    rng, picture = np.random.default_rng(0), np.full((side, side, 3), 0.5, np.float32)
    for cell in _NOISE_CELLS:
        for sd, channels in zip(_NOISE_SD, (1, 3), strict=True):
            noise = rng.normal(0, sd, (side // cell, side // cell, channels))
            picture += noise.repeat(cell, axis=0).repeat(cell, axis=1)
    return picture.clip(0, 1)


class _Rewriter:
    """Lists a model's layers anew, with conversions wherever integers and floats meet.

    `floats` is the unchanged model, with every tensor as the picture of noise left it.
    """

    def __init__(self, model: Any, floats: Any, limits: Mapping[int, float]) -> None:
        self._model, self._graph, self._floats = model, model.subgraphs[0], floats
        self._limits = limits
        self.layers: list[Any] = []
        self._twins: dict[int, int] = {}  # the integer tensor for one of floats
        self._centres: dict[int, FloatArray | float] = defaultdict(float)  # subtracted in a twin
        self._only_integers: set[int] = set()

    def add(self, layer: Any, *, as_integers: bool) -> None:
        if as_integers:
            self._to_integers(layer)
        else:
            for tensor in sorted(self._only_integers.intersection(layer.inputs.tolist())):
                self._convert(_OPERATOR.DEQUANTIZE, self._twins[tensor], tensor)
                self._only_integers.remove(tensor)
        self.layers.append(layer)

    def _to_integers(self, layer: Any) -> None:
        code = self._model.operatorCodes[layer.opcodeIndex]
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        inputs, output = layer.inputs.tolist(), int(layer.outputs[0])
        sources = inputs[: 2 if kind == _OPERATOR.ADD else 1]
        for place, source in enumerate(sources):
            if source not in self._twins:
                self._convert(_OPERATOR.QUANTIZE, source, self._twin(source))
            inputs[place] = self._twins[source]
        if kind == _OPERATOR.ADD:
            self._centres[output] = self._centres[sources[0]] + self._centres[sources[1]]
        elif output in self._limits:
            self._centres[output] = self._channel_means(output)
        if kind in _CHANNEL_AXIS:
            source, weights, bias = layer.inputs
            inputs[1:] = self._weights_and_bias(source, weights, bias, output, _CHANNEL_AXIS[kind])
        layer.inputs, layer.outputs = inputs, [self._twin(output)]
        self._only_integers.add(output)

    def _channel_means(self, tensor: int) -> FloatArray:
        return np.asarray(self._floats.get_tensor(tensor).mean(axis=(0, 1, 2)))

    def _twin(self, tensor: int) -> int:
        limit = self._limits.get(tensor)
        low, high = (-limit, limit) if limit else _RELU6
        scale, shape = (high - low) / 255, self._graph.tensors[tensor].shape
        zero = round(-128 - low / scale)
        self._twins[tensor] = self._tensor(shape, schema.TensorType.INT8, [scale], zero)
        return self._twins[tensor]

    def _weights_and_bias(
        self, source: int, weights: int, bias: int, output: int, axis: int
    ) -> list[int]:
        kernel, mean = self._floats.get_tensor(weights), self._channel_means(source)
        others = tuple(set(range(kernel.ndim)) - {axis})
        scale = np.abs(kernel).max(axis=others, keepdims=True).clip(_MIN_WEIGHT) / 127
        levels = np.rint(kernel / scale).astype(np.int8)
        lacking = kernel * mean - levels * scale * (mean - self._centres[source])
        offset = self._floats.get_tensor(bias) + lacking.sum(axis=others) - self._centres[output]
        bias_scale = scale.ravel() * self._graph.tensors[self._twins[source]].quantization.scale[0]
        bias_levels = np.rint(offset / bias_scale).clip(-2e9, 2e9).astype(np.int32)
        return [
            self._tensor(kernel.shape, schema.TensorType.INT8, scale, 0, axis, levels),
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
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _convert(self, kind: int, source: int, target: int) -> None:
        codes = self._model.operatorCodes
        codes.append(schema.OperatorCodeT(kind, version=2, builtinCode=kind))
        self.layers.append(schema.OperatorT(len(codes) - 1, [source], [target]))
