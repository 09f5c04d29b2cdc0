"""Cost rules for classical machine learning and text ops, which keep their weights in attributes."""

from rooflight.analysis.costs.families.movement import copy
from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, divide, per_element, rule

rule("ZipMap CastMap DictVectorizer FeatureVectorizer OneHotEncoder StringConcat StringSplit")(copy)


@rule("Binarizer Imputer LabelEncoder CategoryMapper TfIdfVectorizer RegexFullMatch StringNormalizer")
def look_up(call: Call) -> Work:
    return per_element(1, call.size(), "a comparison or a look-up")


@rule("Scaler")
def scaler(call: Call) -> Work:
    return per_element(2, call.size(), "offset, scale")


@rule("LinearClassifier LinearRegressor SVMClassifier SVMRegressor")
def linear(call: Call) -> Work:
    rows = divide(call.size(), call.shape()[-1])
    weights = _length(call, "coefficients") + _length(call, "support_vectors")
    if not weights:
        raise UnknownCostError("its weights were not recorded")
    how_bytes = f"each operand once, and {weights:,} fp32 weights in its attributes"
    how_flops = f"2 × {rows:,} rows × {weights:,} weights"
    return Work(2 * rows * weights, how_flops, how_bytes, inner_bytes=4 * weights)


@rule("TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor")
def trees(call: Call) -> Work:
    how = "unknown: it depends on the path that each row takes through each tree"
    return Work(None, how, "the input and the results; the tree nodes visited are not counted")


def _length(call: Call, name: str) -> int:
    """Returns the length of a list attribute. A stored graph keeps only the length of a long one."""
    return int(call.attribute(f"{name}.length", 0)) or len(call.attribute(name, ()))
