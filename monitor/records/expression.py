"""The small language of derived features and run conditions.

Python's parser reads the text, and only the forms listed here become a tree. Nothing is ever executed.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

MAX_LENGTH = 500
FUNCTIONS = {
    **dict.fromkeys(("abs", "log", "log10", "log1p", "sqrt", "exp", "sin", "cos", "rate"), (1,)),
    **dict.fromkeys(("min", "max"), (2,)),
    "angle": (1, 2),
}
"""The numbers of arguments that each takes."""
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negative",
}  # fmt: skip
_QUOTED_OR_CARET = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'|\^""")


@dataclass(frozen=True, slots=True)
class Input:
    """A number read from the record: a field, or 1 and 0 for whether it holds a given text."""

    field: str
    equals: str | None = None

    @property
    def column(self) -> str:
        return self.field if self.equals is None else f"{self.field} == {self.equals!r}"


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple["Node", ...]


Node = float | Input | Call


def walk(node: Node) -> Iterator[Node]:
    """Yield the arguments of each call before the call."""
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from walk(argument)
    yield node


def inputs_of(*nodes: Node) -> list[Input]:
    return list(dict.fromkeys(part for node in nodes for part in walk(node) if isinstance(part, Input)))


@cache
def parse(text: str) -> Node:
    """Return the tree of an expression, or raise ValueError.

    >>> parse("`Flow Rate` ^ 2")
    Call(function='^', arguments=(Input(field='Flow Rate', equals=None), 2.0))
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"expected an expression of at most {MAX_LENGTH} characters")
    quoted: dict[str, str] = {}

    def to_python(match: re.Match[str]) -> str:
        if match[1] is None:
            return "**" if match[0] == "^" else match[0]
        quoted[alias := f"__{len(quoted)}__"] = match[1]
        return alias

    try:
        tree = _convert(ast.parse(_QUOTED_OR_CARET.sub(to_python, text).strip(), mode="eval").body, quoted)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(
            "expected an expression such as weight / height^2. Put a name with spaces between `backticks`"
        ) from None
    if not inputs_of(tree):
        raise ValueError("expected an expression that names a field")
    if any(is_angle(part) and part is not tree for part in walk(tree)):
        raise ValueError("angle() gives two features, so it cannot be part of a larger expression")
    return tree


def is_angle(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "angle"


def _convert(node: ast.expr, quoted: dict[str, str]) -> Node:
    def call(function: str, *arguments: ast.expr) -> Call:
        return Call(function, tuple(_convert(argument, quoted) for argument in arguments))

    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.Name("true" | "false" as truth):
            return float(truth == "true")
        case ast.Name(name):
            return Input(quoted.get(name, name))
        case ast.Attribute(parent, name) if isinstance(outer := _convert(parent, quoted), Input):
            return Input(f"{outer.field}.{quoted.get(name, name)}")
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(str(text))]) if isinstance(
            subject := _convert(left, quoted), Input
        ):
            matches = Input(subject.field, text)
            return matches if isinstance(test, ast.Eq) else Call("not", (matches,))
        case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
            return call(_OPERATORS[type(test)], left, right)
        case ast.Compare(left, [first, *tests], [middle, *others]) if tests:
            return call("and", ast.Compare(left, [first], [middle]), ast.Compare(middle, tests, others))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return call(_OPERATORS[type(operator)], left, right)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return call(_OPERATORS[type(sign)], operand)
        case ast.BoolOp(logic, [left, *rest]):
            return call(_OPERATORS[type(logic)], left, ast.BoolOp(logic, rest) if rest[1:] else rest[0])
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            if len(arguments) not in FUNCTIONS[name]:
                raise ValueError(f"{name}() takes {' or '.join(map(str, FUNCTIONS[name]))} argument(s)")
            return call(name, *arguments)
    raise ValueError(
        f"{ast.unparse(node)} is not allowed. Use numbers, fields, + - * / ^ %, comparisons, and, or, not, "
        f"and the functions {', '.join(FUNCTIONS)}"
    )
