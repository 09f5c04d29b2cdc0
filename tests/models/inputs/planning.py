"""Plans and runs tiny models."""

import onnxruntime as ort

from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.records.spec import RunSpec
from tests.graphs import saved


def plans(proto, folder, **request):
    return list(plan_inputs(open_model(saved(proto, folder)), RunSpec("", **request)))


def plan(proto, folder, **request):
    return plans(proto, folder, **request)[0]


def shapes(planned):
    return {info.name: info.shape for info in planned.infos}


def run(proto, feeds):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return ort.InferenceSession(proto.SerializeToString(), options).run(None, feeds)
