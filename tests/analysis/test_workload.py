"""A run that gains ceilings or warnings is judged again, but its kernels are not costed again."""

from msgspec.structs import replace

from rooflight.analysis import workload
from rooflight.analysis.analyse import analyse
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec


def synthetic_run(size):
    a, b, c = (Tensor(name, "float32", (size, size)) for name in "abc")
    kernel = Kernel("product", "MatMul", "cpu", "kernel", (1.0,), inputs=(a, b), outputs=(c,))
    ceilings = Ceilings(levels=(MemoryLevel(DRAM, 100.0),), gflops={"fp32": 4.0})
    model, provider = ModelInfo("synthetic", "", 0), ProviderInfo("cpu", "cpu")
    return Run(RunSpec("synthetic"), model, provider, (kernel,), (1.0,), ceilings=ceilings)


def test_new_ceilings_reuse_the_costs_and_new_kernels_do_not(monkeypatch):
    costed, cost_of = [], workload.cost_of
    monkeypatch.setattr(workload, "cost_of", lambda kernel, context: costed.append(kernel) or cost_of(kernel, context))
    run = synthetic_run(100)  # It does 2 MFLOP in 1 ms.
    assert analyse(run).kernels[0].verdict.efficiency == 0.5
    lower_peak = replace(run, label="again", ceilings=replace(run.ceilings, gflops={"fp32": 2.0}))
    assert analyse(lower_peak).kernels[0].verdict.efficiency == 1
    assert len(costed) == 1
    assert analyse(replace(run, kernels=synthetic_run(10).kernels)).kernels[0].flops == 2000
