"""A user's own map, read by calling it on symbols or by walking SymPy's expressions."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import Any, NoReturn

import numpy as np

from segre._core.arguments import as_integer, is_iterable
from segre._core.errors import InputError
from segre._core.runtime import runtime
from segre._native import algebra as native
from segre.algebra._circuit import Builder, Circuit
from segre.algebra._coordinates import Coordinates

_RATIONAL = "use +, -, *, / and whole powers alone"
_LONGEST_TEXT = 120
# A float stands for a fraction only if this small a denominator gives it exactly.
_LARGEST_DENOMINATOR = 10**6


def simple_fraction(value: float) -> Fraction | None:
    near = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return near if float(near) == value else None


def as_fraction(value: object, name: str) -> Fraction:
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, Real) and math.isfinite(value):
        near = simple_fraction(float(value))
        if near is not None:
            return near
    raise InputError(f"{name} holds {value!r}; give exact numbers, such as Fraction(1, 3)")


@dataclass
class _Trace:
    builder: Builder = field(default_factory=Builder)
    # The text of each step that is divided by.
    denominators: dict[int, str] = field(default_factory=dict)
    # SymPy shares subexpressions, which spelt out could be exponentially many.
    expressions: dict[Any, "_Symbol"] = field(default_factory=dict)

    def lift(self, value: object, name: str = "the map") -> "_Symbol":
        if isinstance(value, _Symbol):
            return value
        fraction = as_fraction(value, name)
        is_short = max(map(abs, fraction.as_integer_ratio())) < 10**_LONGEST_TEXT
        text = f"{fraction}" if is_short else "..."
        return _Symbol(self, self.builder.constant(fraction), text, 0, Counter())


class _Symbol:
    """A rational function of the parameters.

    `poles` has the degree of each factor of a denominator, by the step that it came from, and
    `excess` is the degree of the numerator less that of the denominator.
    """

    def __init__(self, trace: _Trace, step: Any, text: str, excess: int, poles: Counter[int]):
        self.trace, self.step, self.excess, self.poles = trace, int(step), excess, poles
        self.text = text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."

    def _bracketed(self) -> str:
        return f"({self.text})" if " " in self.text or "/" in self.text else self.text

    def _sum(self, other: "_Symbol", sign: str) -> "_Symbol":
        builder = self.trace.builder
        step = (builder.add if sign == "+" else builder.subtract)(self.step, other.step)
        text = f"{self.text} {sign} {other.text if sign == '+' else other._bracketed()}"
        excess = max(self.excess, other.excess)
        return _Symbol(self.trace, step, text, excess, self.poles | other.poles)

    def _product(self, other: "_Symbol") -> "_Symbol":
        step = self.trace.builder.multiply(self.step, other.step)
        text, excess = f"{self._bracketed()}*{other._bracketed()}", self.excess + other.excess
        return _Symbol(self.trace, step, text, excess, self.poles + other.poles)

    def _inverse(self) -> "_Symbol":
        self.trace.denominators[self.step] = self.text
        poles = Counter({self.step: self.excess + self.poles.total()})
        step = self.trace.builder.invert(self.step)
        return _Symbol(self.trace, step, f"1/{self._bracketed()}", -self.excess, poles)

    @staticmethod
    def _operator(combine: Callable[["_Symbol", "_Symbol"], "_Symbol"]) -> Any:
        def method(self: "_Symbol", other: object) -> Any:
            is_array = isinstance(other, np.ndarray)
            return NotImplemented if is_array else combine(self, self.trace.lift(other))

        return method

    __add__ = _operator(lambda a, b: a._sum(b, "+"))
    __radd__ = _operator(lambda a, b: b._sum(a, "+"))
    __sub__ = _operator(lambda a, b: a._sum(b, "-"))
    __rsub__ = _operator(lambda a, b: b._sum(a, "-"))
    __mul__ = _operator(lambda a, b: a._product(b))
    __rmul__ = _operator(lambda a, b: b._product(a))
    __truediv__ = _operator(lambda a, b: a._product(b._inverse()))
    __rtruediv__ = _operator(lambda a, b: b._product(a._inverse()))

    def __neg__(self) -> "_Symbol":
        return self.trace.lift(-1)._product(self)

    def __pos__(self) -> "_Symbol":
        return self

    def __pow__(self, exponent: Any) -> "_Symbol":
        if not hasattr(exponent, "__int__") or exponent % 1:
            raise InputError(f"the map raises {self} to the power {exponent}; {_RATIONAL}")
        whole = int(exponent)
        base, power = self if whole >= 0 else self._inverse(), self.trace.lift(1)
        for bit in f"{abs(whole):b}":
            power = power._product(power)
            power = power._product(base) if bit == "1" else power
        text = f"{self._bracketed()}^{whole}"
        return _Symbol(self.trace, power.step, text, power.excess, power.poles)

    def _has_no_value(self, *_: object) -> NoReturn:
        raise InputError(f"the map needs the value of {self}, which is a symbol; {_RATIONAL}")

    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _has_no_value

    def __repr__(self) -> str:
        return self.text


def traced(parametrization: Any, parameters: Any) -> tuple[Circuit, Coordinates]:
    trace = _Trace()
    is_function = callable(parametrization) and not _is_sympy(parametrization)
    if is_function:
        names = _names(_arguments(parametrization) if parameters is None else parameters)
    else:
        entries, coordinates = _entries(parametrization)
        free = _distinct(_symbols_in(entries), "symbol")
        names = _names(sorted(free) if parameters is None else parameters)
    steps = trace.builder.parameters(names)
    symbols = {n: _Symbol(trace, at, n, 1, Counter()) for n, at in zip(names, steps, strict=True)}
    if is_function:
        try:
            entries, coordinates = _entries(parametrization(*symbols.values()))
        except (TypeError, AttributeError, ZeroDivisionError) as error:
            remedy = f"it must take {len(names)} parameters, and {_RATIONAL}"
            raise InputError(f"the map failed on symbols ({error}); {remedy}") from error
    outputs = [
        _from_sympy(entry, trace, symbols, f"the coordinate {name}")
        for entry, name in zip(entries, coordinates.names, strict=True)
    ]
    poles = Counter[int]()
    for output in outputs:
        poles |= output.poles
    degree = max(0, *(output.excess for output in outputs)) + poles.total()
    circuit = trace.builder.finish([output.step for output in outputs], degree)
    zero = native.zero_denominator(runtime(), next(circuit.reductions(0)))
    if zero is not None:
        raise InputError(
            f"the denominator {trace.denominators[zero]} is zero for all parameters; "
            "divide by something else"
        )
    return circuit, coordinates


def _arguments(function: Callable[..., Any]) -> list[str]:
    arguments = inspect.signature(function).parameters.values()
    if any(argument.kind == argument.VAR_POSITIONAL for argument in arguments):
        raise InputError("the map takes any number of arguments; give parameters, such as 3")
    return [argument.name for argument in arguments if argument.default is argument.empty]


def _names(parameters: Any) -> list[str]:
    if isinstance(parameters, Integral) or not is_iterable(parameters):
        return [f"t_{at}" for at in range(as_integer(parameters, "parameters", low=0, high=10**6))]
    if isinstance(parameters, str):
        parameters = parameters.replace(",", " ").split()
    return _distinct(parameters, "parameter")


def _distinct(labels: Iterable[object], noun: str) -> list[str]:
    names = [str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two {noun}s are named {repeated[0]!r}; give each its own name")
    return names


def _entries(values: Any) -> tuple[list[Any], Coordinates]:
    if isinstance(values, Mapping) and values:
        labels = tuple(_distinct(values, "coordinate"))
        return [*values.values()], Coordinates("table", "x", (len(labels),), labels)
    values = [*values] if isinstance(values, Iterator | ValuesView) else values
    array = np.array(values.tolist() if hasattr(values, "tolist") else values, dtype=object)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"the map gives {values!r}; give a list, array or dict of coordinates")
    is_list = array.ndim == 1
    space = Coordinates("table", "x", array.shape) if is_list else Coordinates.table(array.shape)
    return [*array.flat], space


def _is_sympy(value: object) -> bool:
    # Asking the value itself would walk the whole expression.
    return isinstance(value, Hashable) and hasattr(type(value), "free_symbols")


def _symbols_in(entries: list[Any]) -> list[Any]:
    """An indexed symbol, such as ``p[0]``, is one symbol."""
    pending, seen = [*filter(_is_sympy, entries)], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [] if node.is_symbol else node.args
    return [node for node in seen if node.is_symbol]


def _from_sympy(node: Any, trace: _Trace, symbols: dict[str, _Symbol], name: str) -> _Symbol:
    if isinstance(node, str | list | tuple):
        raise InputError(f"{name} is {node!r}; give a function's result or a SymPy expression")
    if not _is_sympy(node) or node.is_Rational or node.is_Float:
        return trace.lift(node, name)
    if node not in trace.expressions:
        expression = node.as_expr() if node.is_Poly else node
        trace.expressions[node] = _from_expression(expression, trace, symbols, name)
    return trace.expressions[node]


def _from_expression(node: Any, trace: _Trace, symbols: dict[str, _Symbol], name: str) -> _Symbol:
    if node.is_Rational:
        return trace.lift(node, name)
    if node.is_symbol:
        if str(node) not in symbols:
            raise InputError(f"{name} uses {node}, which is not in parameters; add it")
        return symbols[str(node)]
    if node.is_Add or node.is_Mul:
        first, *rest = (_from_sympy(part, trace, symbols, name) for part in node.args)
        for part in rest:
            first = first._sum(part, "+") if node.is_Add else first._product(part)
        first.text = str(node) if "..." not in first.text else first.text
        return first
    if node.is_Pow and node.exp.is_Integer:
        return _from_sympy(node.base, trace, symbols, name) ** int(node.exp)
    if not node.is_finite and node.is_Atom:
        raise InputError(f"{name} has a zero denominator, which SymPy made {node}; remove it")
    raise InputError(f"{name} holds {node}, which is not rational; {_RATIONAL}")
