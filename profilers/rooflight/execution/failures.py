"""Puts a runtime's errors and a worker's crashes into our words."""

import re
import signal
from contextlib import suppress

from rooflight.errors import RooflightError
from rooflight.records.graph import Graph


class InputsRejected(RooflightError):
    """The model loaded but did not run on these inputs. Others may do better."""


class ProviderUnusable(RooflightError):
    """The provider is absent from the worker's interpreter, or cannot start there."""

    def __init__(self, said: str, absent: bool) -> None:
        super().__init__(said)
        self.absent = absent


class LimitReached(RooflightError):
    """The worker was stopped for its time or its memory."""


_OTHER_RUNTIME = "Choose another provider, or name a newer runtime with --python."
_MEMORY = "The model needs more memory than there is. Use smaller dimensions or a narrower dtype."
# The first pattern that matches names the cause and the next step.
_KNOWN = (
    (r"No space left on device|not enough space on the disk", "The disk is full. Free some space, for one with "
     "`rooflight cache --clear`, or move ROOFLIGHT_HOME."),
    (r"Failed to allocate|bad.alloc|out of memory|E_OUTOFMEMORY|Unable to allocate|^MemoryError$", _MEMORY),
    (r"No module named '(\w+)", "The worker's Python has no {0}. Install it there, or leave out --python."),
    (r"Failed to load library|Cannot add extension|Cannot load library",
     "A library could not be loaded. Check --custom-ops, and that it was built for this runtime and system."),
    (r"Unsupported model IR version: (\d+), max supported IR version: (\d+)",
     "The model has IR version {0}, and this runtime reads up to version {1}. Export it with an older ir_version, "
     "or name a newer runtime with --python."),
    (r"Opset (\d+) is under development|unsupported opset version (\d+)",
     "The model's opset version is newer than this runtime supports. Export it at an older opset (21 is safe), "
     "or name a newer runtime with --python."),
    (r"([\w.]*:?\w+)\(-?\d+\) is not a registered function/op|No Op registered for (\w+)",
     "This runtime has no operator {0} at the model's opset version. If it is a custom op, name its library with "
     f"--custom-ops. {_OTHER_RUNTIME}"),
    (r"DmlExecutionProvider.*\b(80004005|887A000[567])\b",
     "DirectML could not build or run this graph on this adapter (error {0}). Update the graphics driver, or try "
     "another --device or --dtype. Under Wine, some of DirectML's shaders never compile."),
    (r"No conversion rule found for operations: ([^\n]+)",
     "OpenVINO has no operator {0}. Use --provider cpu, or name an extension library with --custom-ops."),
    (r"Conversion is failed for: ([^\n]+)",
     "OpenVINO cannot read {0} as this model uses it. Use --provider cpu, or export the model without that operator."),
    (r"Could not find an implementation for (\w+)\((\d+)\) node with name '(.*)'",
     "This provider has no kernel for {0} (opset version {1}, node '{2}') with these types. Try --dtype fp32, "
     "or another provider."),
    (r"Type 'tensor\((\w+)\)' of input parameter .* of operator \((\w+)\)",
     "{1} does not take {0} at this model's opset version. Export at a newer opset, or try --dtype fp32."),
)  # fmt: skip
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Exception from \S+:\s*|Check '.*?' failed at \S+:\s*|\x1b\[[\d;]*m"
    r"|(?:[A-Z]:)?[/\\][\w/\\.-]+\.(?:cc|cpp|h|hpp):\d+ "
    r"(?:[^\n(]*?::[\w<>~]+\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with .*?\])? )?"
)
_MISSING_KERNEL = re.compile(r"\(opset version \d+, node '(.*)'\) with these types")


def explain(stage: str, kind: str, message: str) -> RooflightError:
    """`kind` is the name of the worker's exception."""
    if kind == "ours":
        return RooflightError(message)
    if kind in ("ProviderAbsent", "ProviderFailed"):
        return ProviderUnusable(tidy(message), kind == "ProviderAbsent")
    for pattern, words in _KNOWN:
        if found := re.search(pattern, message):
            return RooflightError(words.format(*(group for group in found.groups() if group is not None)))
    if kind == "RunFailed":
        return InputsRejected(f"The model did not run on these inputs. The runtime said: {tidy(message)}")
    return RooflightError(
        f"The runtime failed ({stage.lower()}). Check that the model is valid and the options are right, or try "
        f"another provider. It said: {tidy(message)}"
    )


def with_types(error: RooflightError, graph: Graph) -> RooflightError:
    """Names the types that a missing kernel lacked, which the runtime leaves out."""
    found = _MISSING_KERNEL.search(str(error))
    node = graph.by_name.get(found[1]) if found else None
    dtypes = {dtype for name in (*node.inputs, *node.outputs) if (dtype := graph.value(name).dtype)} if node else set()
    if not dtypes:
        return error
    return RooflightError(str(error).replace("with these types", f"in {' and '.join(sorted(dtypes))}"))


def crashed(stage: str, status: int | None, log: str) -> RooflightError:
    how = f"exit status {status}"
    with suppress(ValueError):
        how = signal.Signals(-(status or 0)).name
    advice = "Try another provider, a lower --optimization, or real --inputs."
    if how == "SIGKILL":
        advice = "The system does that when memory runs out: use smaller dimensions or a narrower dtype."
    last_words = tidy("\n".join(log.strip().splitlines()[-3:]))
    said = f" Its last words: {last_words}" if last_words else ""
    return RooflightError(f"The worker crashed with {how} ({stage.lower()}). {advice}{said}")


def tidy(message: str) -> str:
    """Without the runtime's source locations, on one line, and of a readable length."""
    text = " ".join(_NOISE.sub("", message[:4000]).split())
    return text if len(text) <= 600 else f"{text[:600]}..."
