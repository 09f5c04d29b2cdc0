"""Keeps the sizes of the inputs' axes and where each came from, and reports conflicts between them."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from rooflight.errors import RooflightError, suggest
from rooflight.models.dim_names import formula_of, is_generated, is_placeholder
from rooflight.models.inputs.decoder import Axis
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Dim
from rooflight.records.run import ShapeOrigin

SizeOrigin = ShapeOrigin | Literal["static"]  # A size that the model fixes is a weaker hint for other axes.

_ORIGINS_BY_CERTAINTY: tuple[SizeOrigin, ...] = ("guessed", "given", "preset", "static")
_MAX_SOLUTIONS_COMPARED = 1024
_MAX_TERM = 2**30  # A search that ends beyond this found nothing.

_SAMPLE_SETS_SIZES = diagnostic(
    "sample-sets-sizes",
    "Real inputs bring their own sizes, and of several samples the one of median size is timed. "
    "Leave the size out, or give samples of that size in {--inputs}.",
)


class Size(NamedTuple):
    value: int
    origin: SizeOrigin
    source: Diagnostic = diagnostic("size-from-model", "the model")  # names where it came from, in error messages


def format_shape(shape: tuple[Dim, ...]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def combined_origin(sizes: Iterable[Size]) -> SizeOrigin:
    """Returns the origin of what follows from several sizes. One guess among them makes it a guess."""
    return min((size.origin for size in sizes), key=_ORIGINS_BY_CERTAINTY.index, default="static")


def shape_origin(sizes: Iterable[Size]) -> ShapeOrigin:
    origin = combined_origin(sizes)
    return "preset" if origin == "static" else origin


def linking_names(shapes: Mapping[str, tuple[Dim, ...]]) -> dict[Axis, str]:
    """Returns the name of each axis whose name makes it equal to others. A placeholder does not."""
    # A made-up name that one input repeats is a placeholder too.
    repeated = {dim for shape in shapes.values() for dim in shape if shape.count(dim) > 1 and is_generated(dim)}
    return {
        (name, index): dim
        for name, shape in shapes.items()
        for index, dim in enumerate(shape)
        if isinstance(dim, str) and not is_placeholder(dim) and dim not in repeated
    }


class AxisSizes:
    """Holds the sizes assigned so far. The first size that an axis or a dimension name is given is the one kept."""

    def __init__(self, declared: dict[str, tuple[Dim, ...]]) -> None:
        self.declared = declared
        axes = ((name, index) for name, shape in declared.items() for index in range(len(shape)))
        self.dynamic_axes = [axis for axis in axes if self.is_dynamic(axis)]
        self.links = linking_names(declared)
        self.named: dict[str, Size] = {}
        self._by_axis: dict[Axis, Size] = {}
        self._given_names: set[str] = set()
        self._names = dict.fromkeys(dim for axis in self.dynamic_axes if isinstance(dim := self.dim(axis), str))
        self._names |= {term: None for dim in self._names if (formula := formula_of(dim)) for term in formula.terms}

    def get(self, axis: Axis) -> Size | None:
        return self.stated(axis) or self._evaluate(axis)

    def stated(self, axis: Axis) -> Size | None:
        """Returns the size of the axis or of its name, without working out a formula."""
        dim = self.dim(axis)
        if isinstance(dim, int):
            return Size(dim, "static")
        return self._by_axis.get(axis) or self.named.get(dim or "")

    def of(self, name: str) -> list[Size]:
        """Returns the sizes of those axes of an input that have one."""
        return [size for index in range(len(self.declared[name])) if (size := self.get((name, index)))]

    def dims(self) -> dict[str, int]:
        """Returns the size of every named dimension."""
        return {dim: size.value for axis, dim in self.links.items() if (size := self.named.get(dim) or self.get(axis))}

    def dim(self, axis: Axis) -> Dim:
        return self.declared[axis[0]][axis[1]]

    def is_dynamic(self, axis: Axis) -> bool:
        return not isinstance(self.dim(axis), int)

    def set(self, axis: Axis, size: Size) -> None:
        """Sets a size unless the axis has one. It overrides its name's, as exports reuse names for unequal axes."""
        self._by_axis.setdefault(axis, size)
        if axis in self.links:
            self.named.setdefault(self.links[axis], size)

    def guess(self, axis: Axis, value: int) -> None:
        """Sets a guessed size, or the next larger one that the axis's formula can give."""
        size = Size(value, "guessed")
        self._solve(axis, size)
        self.set(axis, self._evaluate(axis) or size)

    def solve_formulas(self) -> None:
        """Works out the terms that follow from the sizes so far, as h does from the size of an axis named 2*h."""
        for axis in self.dynamic_axes:
            if size := self.stated(axis):
                self._solve(axis, size)

    def require_dim(self, dim: str, value: int) -> None:
        names = self._names
        if not names:
            raise RooflightError(
                "no-named-dimensions",
                "The model's inputs have no dynamic dimension '{dim}', nor any other with a name. "
                "Give an input's whole shape with {--shape}.",
                dim=dim,
            )
        if dim not in names:
            raise RooflightError(
                "no-such-dimension",
                "The model's inputs have no dynamic dimension '{dim}'. {suggestion}",
                dim=dim,
                suggestion=suggest(dim, names),
            )
        if value < 0:
            raise RooflightError(
                "negative-dimension",
                "The size {size} for '{dim}' is negative. Give a size of 0 or more with {--dim}.",
                dim=dim,
                size=value,
            )
        self._given_names.add(dim)
        self.named[dim] = Size(value, "given", diagnostic("size-from-dim", "{--dim} for '{dim}'", dim=dim))

    def require_shape(self, name: str, shape: tuple[int, ...], source: Diagnostic) -> None:
        declared = self.declared[name]
        if len(shape) != len(declared) or min(shape, default=0) < 0:
            raise RooflightError(
                "input-shape-mismatch",
                "Input '{input}' has the shape {declared}, but {source} gives it {given}. "
                "Give {rank} sizes, none of them negative.",
                input=name,
                declared=format_shape(declared),
                source=source,
                given=format_shape(shape),
                rank=len(declared),
            )
        for index, value in enumerate(shape):
            self.require((name, index), Size(value, "given", source))

    def require(self, axis: Axis, size: Size) -> None:
        """Sets a size, and raises an error if the axis already has a different one."""
        known = self._binding_size(axis)
        if known and known.value != size.value:
            name, index = axis
            advice: Diagnostic | str = "Make them agree."
            if [known.source.code, size.source.code].count("input-file") == 1:
                advice = _SAMPLE_SETS_SIZES
            if isinstance(self.dim(axis), int):
                advice = "Keep that size, or export the model with this axis dynamic."
            raise RooflightError(
                "conflicting-sizes",
                "Axis {axis} of input '{input}' {declared} is {first} according to {first_source}, "
                "but {second} according to {second_source}. {advice}",
                axis=index,
                input=name,
                declared=format_shape(self.declared[name]),
                first=known.value,
                first_source=known.source,
                second=size.value,
                second_source=size.source,
                advice=advice,
            )
        self.set(axis, size)

    def _binding_size(self, axis: Axis) -> Size | None:
        """Returns the size that an axis must have. Formulas and made-up names bind only if the user set them by name.

        Exports are often wrong there: a mask named `past + 1` also takes a whole prompt.
        """
        dim = self.dim(axis)
        if formula := formula_of(dim):
            return self.get(axis) if self._given_names.issuperset(formula.terms) else self.stated(axis)
        return self._by_axis.get(axis) if is_generated(dim) and dim not in self._given_names else self.stated(axis)

    def _evaluate(self, axis: Axis) -> Size | None:
        formula = formula_of(self.dim(axis))
        if not formula or any(term not in self.named for term in formula.terms):
            return None
        terms = {term: self.named[term] for term in formula.terms}
        value = formula.evaluate({term: size.value for term, size in terms.items()})
        return None if value is None else Size(value, combined_origin(terms.values()), terms[formula.terms[0]].source)

    def _solve(self, axis: Axis, size: Size) -> None:
        """Sets the only unknown term of the axis's formula, so that the formula gives this size."""
        formula = formula_of(self.dim(axis))
        unknown = [term for term in formula.terms if term not in self.named] if formula else []
        if not formula or len(unknown) != 1:
            return
        others = {term: self.named[term] for term in formula.terms if term in self.named}
        values = {term: each.value for term, each in others.items()}
        solutions = formula.solve(unknown[0], size.value, values)
        # Of several, as a floor division has, the one that can be halved most often suits most networks.
        value = max(solutions[:_MAX_SOLUTIONS_COMPARED], key=lambda each: each & -each, default=solutions.start)
        if size.value <= (formula.evaluate({**values, unknown[0]: value}) or 0) and value <= _MAX_TERM:
            origin = combined_origin([size, *others.values()]) if len(solutions) == 1 else "guessed"
            self.named[unknown[0]] = Size(value, origin, size.source)
