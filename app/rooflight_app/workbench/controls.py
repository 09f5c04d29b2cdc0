"""The pages' controls for the library's settings, so that a message names the control, and not a flag."""

from typing import NamedTuple


class PageControl(NamedTuple):
    label: str
    place: str


_PROFILE = "on the Profile page"
_ADVANCED = "in Profile's Advanced settings"
_CEILINGS = "in Advanced settings, or on import"
_BUDGETS = "under Budgets, beside Try all fixes"
_THROUGHPUT = "on Serve's Throughput tab"
_GENERATE = "on Serve's Generate tab"
CONTROLS = {
    "--provider": PageControl("Provider", _PROFILE),
    "--dtype": PageControl("Dtype", _PROFILE),
    "--phase": PageControl("Phase", _PROFILE),
    "--tokens": PageControl("Tokens", _PROFILE),
    "--dim": PageControl("Size", "in Profile's table of dimensions"),
    "--shape": PageControl("Shape", "in Profile's table of inputs"),
    "--inputs": PageControl("Real inputs", "under Profile's table of inputs"),
    "--share-kv": PageControl("Share the KV cache's buffers", _ADVANCED),
    "--seed": PageControl("Seed", _ADVANCED),
    "--device": PageControl("Device", _ADVANCED),
    "--option": PageControl("Provider options", _ADVANCED),
    "--optimization": PageControl("Graph optimisation", _ADVANCED),
    "--metric": PageControl("Error metric", _ADVANCED),
    "--python": PageControl("Python interpreter", _ADVANCED),
    "--custom-ops": PageControl("Custom op libraries", _ADVANCED),
    "--threads": PageControl("Threads", _ADVANCED),
    "--runs": PageControl("Timed runs", _ADVANCED),
    "--interval": PageControl("Call every (ms)", _ADVANCED),
    "--on": PageControl("Machine", _PROFILE),
    "--timeout": PageControl("Time limit (s)", _ADVANCED),
    "--memory-limit": PageControl("Memory limit (GB)", _ADVANCED),
    "--dram-gbps": PageControl("DRAM ceiling (GB/s)", _CEILINGS),
    "--gflops": PageControl("fp32 ceiling (GFLOP/s)", _CEILINGS),
    "--error-budget": PageControl("Error budget", _BUDGETS),
    "--time-budget": PageControl("Time budget (s)", _BUDGETS),
    "--keep": PageControl("Keep the precision of", _BUDGETS),
    "--only": PageControl("Try the fix", "beside the finding"),
    "--fresh": PageControl("Measure finished cells again", "on Compare's Sweep tab"),
    "--max-p99": PageControl("p99 limit (ms)", _THROUGHPUT),
    "--batch": PageControl("Batches", _THROUGHPUT),
    "--concurrency": PageControl("Callers", _THROUGHPUT),
    "--new-tokens": PageControl("New tokens", _GENERATE),
    "--prompt": PageControl("Prompts", _GENERATE),
    "--model": PageControl("The traced model", "under History's Import a trace"),
    "--kernel": PageControl("Kernels", "on the Results page"),
}


def label(flag: str) -> str:
    """Returns the label of a flag's control. Pages take their labels from here, so that messages stay true."""
    return CONTROLS[flag].label


def name_control(flag: str) -> str:
    """Names a flag's control and says where it is. A setting that no page has keeps its flag."""
    if control := CONTROLS.get(flag):
        return f"“{control.label}” ({control.place})"
    return f"{flag} (on the command line)"
