"""Words a run's output error."""

from rooflight import units
from rooflight.records.run import Accuracy

_METRICS = {
    "l2": "relative L2",
    "cosine": "1 − cosine",
    "top1": "share of top-1 changes",
    "kl": "KL divergence",
    "function": "your metric",
}


def metric_label(accuracy: Accuracy) -> str:
    return _METRICS.get(accuracy.metric, accuracy.metric)


def error_basis(accuracy: Accuracy) -> str:
    """Says in a phrase by what measure the error is, and on which inputs."""
    metric = metric_label(accuracy)
    if accuracy.samples is None:
        return metric
    if not accuracy.from_real_data:
        return f"{metric}, not from real data"
    return f"{metric}, on {units.count(accuracy.samples, 'sample')}"


def describe_error(accuracy: Accuracy) -> str:
    """Gives every figure that is known, and then the notes."""
    sentences = []
    if accuracy.output_error is not None:
        sentence = f"{units.number(accuracy.output_error, 2)} ({error_basis(accuracy)})"
        if (accuracy.samples or 0) > 1:
            worst = f"{units.number(accuracy.worst_error, 2)} on {accuracy.worst_sample}"
            sentence += f"; the worst of {accuracy.samples} is {worst}"
        sentences.append(f"{sentence}.")
    figures = []
    if accuracy.relative_l2 not in (None, accuracy.output_error):
        figures.append(f"relative L2 {units.number(accuracy.relative_l2, 2)}")
    if accuracy.top1 is not None:
        figures.append(f"top-1 agreement {accuracy.top1:.1%}")
    if accuracy.cosine is not None:
        figures.append(f"cosine {units.number(accuracy.cosine, 5)}")
    if accuracy.max_abs is not None:
        figures.append(f"largest difference {units.number(accuracy.max_abs, 2)}")
    if text := ", ".join(figures):
        sentences.append(f"{text[0].upper()}{text[1:]}.")
    return " ".join(filter(None, (*sentences, accuracy.note)))
