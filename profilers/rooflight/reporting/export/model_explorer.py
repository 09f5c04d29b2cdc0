"""Exports the executed graph as JSON for Model Explorer, which draws very large graphs with no layer folded."""

import json
from collections.abc import Sequence
from typing import Any

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.module_graph import activations
from rooflight.analysis.modules import module_parts
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Tensor
from rooflight.reporting import facts
from rooflight.reporting.palette import COLOURS, text_colour_on
from rooflight.reporting.verdicts import verdict_label

_INPUTS = "inputs"  # This is the id of the node that gives whatever no kernel writes. A kernel's id is its index.
_Ports = dict[str, tuple[str, str]]  # It maps a tensor's name to the id of its node and of that node's output.


def encode(analysis: Analysis) -> bytes:
    """Writes one node for each kernel, nested by module and coloured by verdict."""
    kernels = [result for result in analysis.kernels if result.counted]
    ports: _Ports = {
        tensor.name: (str(result.index), str(port))
        for result in kernels
        for port, tensor in enumerate(result.kernel.outputs)
        if tensor
    }
    read = (tensor for result in kernels for tensor in activations(result.kernel.inputs))
    inputs = list({tensor.name: tensor for tensor in read if tensor.name not in ports}.values())
    ports |= {tensor.name: (_INPUTS, str(port)) for port, tensor in enumerate(inputs)}
    nodes = [_node(analysis, result, ports) for result in kernels]
    if inputs:
        nodes.insert(0, {"id": _INPUTS, "label": "Inputs", "namespace": "", "outputsMetadata": _metadata(inputs)})
    graph = {"id": analysis.run.model.name, "nodes": nodes, "groupNodeAttributes": _modules(analysis, kernels)}
    return json.dumps({"label": facts.title(analysis.run), "graphs": [graph]}).encode()


def _node(analysis: Analysis, result: KernelResult, ports: _Ports) -> dict[str, Any]:
    kernel, category = result.kernel, result.verdict.category
    attributes = {"name": kernel.name, "provider": kernel.provider, **_figures(analysis, [result])}
    if result.source:
        attributes["line"] = f"{result.source.location}  {result.source.code}".strip()
    edges = [
        {"sourceNodeId": node_id, "sourceNodeOutputId": output_id, "targetNodeInputId": str(port)}
        for port, tensor in enumerate(kernel.inputs)
        if tensor and tensor.name and tensor.name in ports
        for node_id, output_id in [ports[tensor.name]]
    ]
    return {
        "id": str(result.index),
        "label": kernel.op,
        "namespace": "/".join(module_parts(result.module)),
        "attrs": _pairs(attributes),
        "incomingEdges": edges,
        "inputsMetadata": _metadata(kernel.inputs),
        "outputsMetadata": _metadata(kernel.outputs),
        "style": {"backgroundColor": COLOURS[category], "textColor": text_colour_on(category)},
    }


def _modules(analysis: Analysis, kernels: list[KernelResult]) -> dict[str, dict[str, str]]:
    """Sums the kernels of each module, by its path. The empty path is the whole model."""
    members: dict[str, list[KernelResult]] = {}
    for result in kernels:
        path = module_parts(result.module)
        for depth in range(len(path) + 1):
            members.setdefault("/".join(path[:depth]), []).append(result)
    return {path: _figures(analysis, results) for path, results in members.items()}


def _figures(analysis: Analysis, members: list[KernelResult]) -> dict[str, str]:
    group = total("", members, analysis.kernel_ms)
    return {
        "time": units.ms(group.time_ms),
        "share": units.percent(group.share),
        "verdict": verdict_label(group),
        "bytes": units.size(group.bytes),
        "bandwidth": units.gbps(group.gbps),
    }


def _metadata(tensors: Sequence[Tensor | None]) -> list[dict[str, Any]]:
    def attributes(tensor: Tensor) -> dict[str, str]:
        shape = units.UNKNOWN if tensor.shape is None else str(list(tensor.shape))
        return {"tensor_name": tensor.name, "tensor_shape": f"{tensor.dtype or ''}{shape}"}

    return [{"id": str(port), "attrs": _pairs(attributes(tensor))} for port, tensor in enumerate(tensors) if tensor]


def _pairs(attributes: dict[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in attributes.items()]
