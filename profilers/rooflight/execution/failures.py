"""Explains a runtime's errors and a worker's crashes."""

import re
import signal
from contextlib import suppress

from rooflight.errors import RooflightError
from rooflight.execution.worker.task import Failure, ProviderAbsent, ProviderFailed, RunFailed
from rooflight.records.graph import Graph


class InputsRejected(RooflightError):
    """The model loaded but did not run on these inputs. Others may do better."""


class ProviderUnusable(RooflightError):
    """The provider is absent from the worker's interpreter ("provider-absent"), or cannot start there."""


class LimitReached(RooflightError):
    """Time, memory or disk space ran out. Callers pass it on, and draw no conclusion about the model from it."""


_NO_SPACE = re.compile(r"No space left on device|not enough space on the disk|Disk quota exceeded")
_NO_OPENVINO = "No module named 'openvino'"  # It is optional on some systems.
_DISK_FULL = "The disk is full. Free some space, for example with `rooflight cache --clear`, or move ROOFLIGHT_HOME."
_MISSING_KERNEL = (
    "This provider has no kernel for {op} (opset version {opset}, node '{node}') {types}. "
    "Try fp32 with {--dtype}, or another provider."
)
# Runtimes report errors only as text. The first pattern that matches gives the code, and its groups the parameters.
_KNOWN = (
    (
        r"Failed to allocate|bad.alloc|out of memory|E_OUTOFMEMORY|Unable to allocate|^MemoryError$",
        "out-of-memory",
        "The model needs more memory than there is. Use smaller dimensions or a smaller dtype.",
    ),
    (
        r"No module named '(?P<module>\w+)",
        "missing-module",
        "The worker's Python has no {module}. Install it there, or leave out {--python}.",
    ),
    (
        r"Failed to load library|Cannot add extension|Cannot load library",
        "library-did-not-load",
        "A library could not be loaded. Check {--custom-ops}, and that it was built for this runtime and system.",
    ),
    (
        r"Unsupported model IR version: (?P<version>\d+), max supported IR version: (?P<newest>\d+)",
        "ir-version-too-new",
        "The model has IR version {version}, and this runtime reads up to version {newest}. Export it with an older "
        "ir_version, or name a newer runtime with {--python}.",
    ),
    (
        r"Opset \d+ is under development|unsupported opset version \d+",
        "opset-too-new",
        "The model's opset version is newer than this runtime supports. Export it at an older opset (21 is safe), "
        "or name a newer runtime with {--python}.",
    ),
    (
        r"(?P<op>[\w.]*:?\w+(?=\(-?\d+\) is not a registered function/op)|(?<=No Op registered for )\w+)",
        "unknown-operator",
        "This runtime has no operator {op} at the model's opset version. If it is a custom op, name its library with "
        "{--custom-ops}. Otherwise choose another provider, or name a newer runtime with {--python}.",
    ),
    (
        r"DmlExecutionProvider.*\b(?P<number>80004005|887A000[567])\b",
        "directml-failed",
        "DirectML could not build or run this graph on this adapter (error {number}). Update the graphics driver, or "
        "try another {--device} or {--dtype}. Under Wine, some of DirectML's shaders never compile.",
    ),
    (
        r"No conversion rule found for operations: (?P<op>[^\n]+)",
        "unknown-operator",
        "OpenVINO has no operator {op}. Use the cpu provider, or name an extension library with {--custom-ops}.",
    ),
    (
        r"Conversion is failed for: (?P<op>[^\n]+)",
        "unreadable-operator",
        "OpenVINO cannot read {op} as this model uses it. Use the cpu provider, or export the model without it.",
    ),
    (
        r"Could not find an implementation for (?P<op>\w+)\((?P<opset>\d+)\) node with name '(?P<node>.*)'",
        "missing-kernel",
        _MISSING_KERNEL.replace("{types}", "with these types"),
    ),
    (
        r"Type 'tensor\((?P<dtype>\w+)\)' of input parameter .* of operator \((?P<op>\w+)\)",
        "unsupported-type",
        "{op} does not take {dtype} at this model's opset version. Export at a newer opset, or try fp32.",
    ),
)
_SOURCE_LOCATIONS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Exception from \S+:\s*|Check '.*?' failed at \S+:\s*|\x1b\[[\d;]*m"
    r"|(?:[A-Z]:)?[/\\][\w/\\.-]+\.(?:cc|cpp|h|hpp):\d+ "
    r"(?:[^\n(]*?::[\w<>~]+\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with .*?\])? )?"
)


def explain(stage: str, failure: Failure) -> RooflightError:
    """Returns the error to show for an exception that a worker met in `stage`."""
    if failure.diagnostic:
        return RooflightError(failure.diagnostic)
    said = shorten_message(failure.message)
    if failure.exception == ProviderAbsent.__name__ or failure.message == _NO_OPENVINO:
        return ProviderUnusable("provider-absent", "{said}", said=said)
    if failure.exception == ProviderFailed.__name__:
        return ProviderUnusable("provider-failed", "{said}", said=said)
    if _NO_SPACE.search(failure.message):
        return disk_full()
    for pattern, code, template in _KNOWN:
        if found := re.search(pattern, failure.message):
            return RooflightError(code, template, **found.groupdict())
    if failure.exception == RunFailed.__name__:
        return InputsRejected(
            "inputs-rejected", "The model did not run on these inputs. The runtime said: {said}", said=said
        )
    if failure.from_runtime:
        return RooflightError(
            "runtime-failed",
            "The runtime failed ({stage}). Check that the model is valid and the options are right, or try another "
            "provider. It said: {said}",
            stage=stage.lower(),
            said=said,
        )
    return RooflightError(
        "internal-error",
        "{exception} in the worker ({stage}): {said}. This is a fault in Rooflight or in a library that it calls, not "
        "in your model. Please report it, with the traceback that `rooflight -v` shows.",
        exception=failure.exception,
        stage=stage.lower(),
        said=said.rstrip("."),
    )


def disk_full() -> RooflightError:
    """Returns the error for a full disk."""
    return LimitReached("disk-full", _DISK_FULL)


def with_operand_types(error: RooflightError, graph: Graph) -> RooflightError:
    """Adds the types that a missing kernel lacked, which the runtime leaves out."""
    parameters = error.diagnostic.parameters
    node = graph.by_name.get(parameters["node"]) if error.code == "missing-kernel" else None
    dtypes = {dtype for name in (*node.inputs, *node.outputs) if (dtype := graph.value(name).dtype)} if node else set()
    if not dtypes:
        return error
    return RooflightError(error.code, _MISSING_KERNEL, **{**parameters, "types": f"in {' and '.join(sorted(dtypes))}"})


def crashed(stage: str, status: int | None, log: str) -> RooflightError:
    """Returns the error for a worker that ended without a reply."""
    how = f"exit status {status}"
    with suppress(ValueError):
        how = signal.Signals(-(status or 0)).name
    template = "The worker crashed with {how} ({stage}). "
    if how == "SIGKILL":
        template += "The system does that when memory runs out: use smaller dimensions or a smaller dtype."
    else:
        template += "Try another provider, a lower level in {--optimization}, or real values with {--inputs}."
    if output := shorten_message("\n".join(log.strip().splitlines()[-3:])):
        template += " Its last output: {output}"
    return RooflightError("worker-crashed", template, how=how, stage=stage.lower(), output=output)


def shorten_message(message: str) -> str:
    """Returns a runtime's message without its source locations, on one line, and of a readable length."""
    text = " ".join(_SOURCE_LOCATIONS.sub("", message[:4000]).split())
    return text if len(text) <= 600 else f"{text[:600]}..."
