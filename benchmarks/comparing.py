"""How often a comparison is right: `python -m benchmarks.comparing MODELS_DIR`.

The model is MiniLM on batches of 32 tokens, so that a batch of 5 against 4 is 25% more work.
"""

from collections import Counter

from benchmarks.common import model_path, print_table
from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.compare.ab_benchmark import ab_benchmark
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.gate import Limits, with_gate
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.spec import RunSpec

RACES, GATES = 20, 5


def spec(batch):
    return RunSpec(model_path("MiniLM"), dims={"batch_size": batch, "sequence_length": 32})


def rows():
    for case, batch in (("itself", 4), ("25% more work", 5)):
        with open_context(spec(4), Control()) as a, open_context(spec(batch), Control()) as b:
            sessions = [context.session_for(prepare(context)) for context in (a, b)]
            verdicts = Counter(ab_benchmark(sessions, a.executor)[0].verdict for _ in range(RACES))
        yield f"interleaved, against {case}", ", ".join(f"{verdict}: {n} of {RACES}" for verdict, n in verdicts.items())
    saved = [[analyse(measure(spec(batch), Control())) for batch in (4, 4, 8)] for _ in range(GATES)]
    for side, case in enumerate(("a repeat", "twice the work"), start=1):
        gates = (with_gate(compare_runs([runs[0], runs[side]]), Limits(fail_over=10)).gate for runs in saved)
        outcomes = Counter(gate.outcome for gate in gates)
        yield (
            f"saved runs, `--fail-over 10`, against {case}",
            ", ".join(f"{name}: {n} of {GATES}" for name, n in outcomes.items()),
        )


if __name__ == "__main__":
    print_table("Comparisons", ("case", "outcome"), rows())
