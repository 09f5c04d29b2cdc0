"""Says what really ran in a throughput search or a generation."""

from collections.abc import Sequence

from rooflight import units
from rooflight.records.run import Environment
from rooflight.records.serving import Variant
from rooflight.reporting import facts
from rooflight.reporting.facts import Row
from rooflight.reporting.output_error import describe_error


def chips(variants: Sequence[Variant]) -> list[str]:
    provider = variants[0].provider
    return [provider.used, provider.device or "", *provider.caveats]


def title(variants: Sequence[Variant]) -> str:
    """Names the models, the provider and the dtypes in one line."""
    models = dict.fromkeys(each.model.name for each in variants)
    dtypes = dict.fromkeys(each.spec.dtype for each in variants)
    return " · ".join(filter(None, [", ".join(models), *chips(variants), ", ".join(dtypes)]))


def conversion(variant: Variant) -> str:
    """Returns nothing for a model that ran as it is."""
    done = variant.conversion
    if variant.spec.dtype == "as-is":
        return ""
    sentences = [f"{done.label.rstrip('.')}.", *done.notes]
    if variant.accuracy:
        sentences.append(f"Output error: {describe_error(variant.accuracy)}")
    return " ".join(sentences)


def machine(variants: Sequence[Variant], environment: Environment) -> Row:
    provider, spec = variants[0].provider, variants[0].spec
    found = {
        "Provider": provider.used,
        "Device": provider.device or units.UNKNOWN,
        "Runtime": provider.runtime or units.UNKNOWN,
        "Caveats": "; ".join(provider.caveats),
        "Threads": str(provider.threads or ""),
        "Options": ", ".join(f"{key}={value}" for key, value in spec.options.items()),
        **facts.environment(environment),
    }
    return {name: text for name, text in found.items() if text}


def summarise(variant: Variant) -> dict[str, object]:
    """Returns the keys that both JSON reports have for a model in a dtype."""
    provider, done = variant.provider, variant.conversion
    return {
        "model": variant.model.name,
        "provider": provider.used,
        "device": provider.device,
        "runtime": provider.runtime,
        "caveats": list(provider.caveats),
        "dtype": variant.spec.dtype,
        "conversion": done.label or None,
        "conversion_notes": list(done.notes),
    }
