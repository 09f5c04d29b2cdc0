"""The settings that a trial tries, and how it describes those that it chose."""

from collections.abc import Sequence

import psutil

from rooflight import units
from rooflight.backends.tuning import Tweak, tuning_for
from rooflight.experiments.fix.results import Settings
from rooflight.experiments.fix.setup import Setup, reconfigure


def list_tweaks(setup: Setup) -> list[Tweak]:
    """Returns the single changes worth racing. Whatever the user set stays as it is."""
    spec, target = setup.context.spec, setup.context.target
    counts = _thread_counts() if target.on_cpu and not spec.threads else []
    ops = {node.op for node in setup.prepared.model.graph.nodes}
    return [
        *(Tweak(units.count(count, "thread"), threads=count) for count in counts),
        *(tweak for tweak in tuning_for(target).tweaks(target, ops) if spec.options.keys().isdisjoint(tweak.options)),
    ]


def _thread_counts() -> list[int]:
    """Returns 1, half the cores, all of them, and all hardware threads, without the runtimes' default of all cores."""
    logical = psutil.cpu_count() or 1
    cores = psutil.cpu_count(logical=False) or logical
    return sorted({1, max(1, cores // 4), max(1, cores // 2), logical} - {cores})


def combine(best_first: Sequence[Tweak]) -> Tweak:
    """Merges tweaks into one. Of those that change the same setting, only the first counts."""
    merged = best_first[0]
    for tweak in best_first[1:]:
        clashes = (merged.threads and tweak.threads) or (merged.optimization and tweak.optimization)
        if not clashes and merged.options.keys().isdisjoint(tweak.options):
            merged = Tweak(
                f"{merged.name}, {tweak.name}",
                merged.threads or tweak.threads,
                merged.optimization or tweak.optimization,
                merged.options | tweak.options,
            )
    return merged


def apply(tweak: Tweak, setup: Setup) -> Setup:
    spec = tweak.applied_to(setup.context.spec)
    return setup.with_settings(threads=spec.threads, optimization=spec.optimization, options=spec.options)


def describe(setup: Setup) -> Settings:
    """Returns the settings under which the written model, taken as it is, runs as it did in the trial."""
    spec, target = setup.context.spec, setup.context.target
    # A request's dtype can set a provider's options, such as OpenVINO's precision hint. The file does not carry those.
    plain = reconfigure(setup.context, dtype="as-is").target.options
    from_dtype = {key: value for key, value in target.options.items() if plain.get(key) != value}
    return Settings(
        provider=setup.context.provider.name,
        device=spec.device,
        threads=spec.threads,
        optimization=spec.optimization,
        options=spec.options | from_dtype,
        load_code=tuning_for(target).load_code(target),
    )
