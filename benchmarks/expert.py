"""What an expert gets from a short script: the baseline for `rooflight fix`. It uses ONNX Runtime's tools alone.

Each recipe reads the model at `path` and writes the changed one to `out`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

from benchmarks.racing import Feeds

ALPHA = 0.7


def without_nan_guards(path: Path, out: Path, samples: Sequence[Feeds]) -> None:
    """Drops the Where(IsNaN(p), 0, p) that PyTorch puts after attention's softmax."""
    model = onnx.load(path)
    producers = {name: node for node in model.graph.node for name in node.output}
    for node in [node for node in model.graph.node if node.op_type == "Where"]:
        test = producers.get(node.input[0])
        if test and test.op_type == "IsNaN":
            model.graph.node.remove(test)
            node.op_type = "Identity"
            del node.input[:2]
    onnx.save(model, out)


def blockwise(path: Path, out: Path, samples: Sequence[Feeds]) -> None:
    """Stores weights in blocks of 32 with 8 bits, and multiplies them in int8."""
    config = DefaultWeightOnlyQuantConfig(block_size=32, is_symmetric=True, accuracy_level=4, bits=8)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, out)


def smoothed_int8(path: Path, out: Path, samples: Sequence[Feeds], keep: Callable[[str], bool]) -> None:
    """Moves each input channel's outliers into the weights, and quantizes the products that `keep` does not name."""
    model = onnx.load(path)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    readers: dict[str, list[onnx.NodeProto]] = {}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights and not keep(node.name):
            readers.setdefault(node.input[0], []).append(node)
    for (name, nodes), peaks in zip(readers.items(), _channel_peaks(path, list(readers), samples), strict=True):
        arrays = [numpy_helper.to_array(weights[node.input[1]]) for node in nodes]
        largest = np.max([np.abs(array).max(1) for array in arrays], 0)
        scale = (peaks.clip(1e-3) ** ALPHA / largest.clip(1e-5) ** (1 - ALPHA)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(1 / scale, f"{name}_scale"))
        place = list(model.graph.node).index(nodes[0])
        model.graph.node.insert(place, helper.make_node("Mul", [name, f"{name}_scale"], [f"{name}_smooth"]))
        for node, array in zip(nodes, arrays, strict=True):
            weights[node.input[1]].CopyFrom(numpy_helper.from_array(array * scale[:, None], node.input[1]))
            node.input[0] = f"{name}_smooth"
    chosen = [node.name for nodes in readers.values() for node in nodes]
    quantize_dynamic(model, out, ["MatMul"], True, not _has_vnni(), QuantType.QInt8, nodes_to_quantize=chosen)


def _channel_peaks(path: Path, names: list[str], samples: Sequence[Feeds]) -> list[np.ndarray]:
    probe = onnx.load(path)
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = ort.InferenceSession(probe.SerializeToString())
    runs = [
        [np.abs(each).reshape(-1, each.shape[-1]).max(0) for each in session.run(names, feeds)] for feeds in samples
    ]
    return [np.max(peaks, 0) for peaks in zip(*runs, strict=True)]


def _has_vnni() -> bool:
    """Without VNNI, 8-bit weights saturate. Only Linux tells, so elsewhere the expert plays safe with 7 bits."""
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "vnni" in cpuinfo.read_text()
