"""Marks the places where pyasc's compiler turns a compile-time number into a run-time one.

Those are a function's parameters and results, the counters of its loops, what it reads from a
tensor, and whatever a run-time branch or loop assigns. Most leave no trace in Python's values, so
the function is compiled again from its source, with a call of `run_time_hooks` at each. It keeps
its file, lines and names, so tracebacks and debuggers show the user's own code.

In any kernel, `with matmul.iterate() as count:` becomes the loop that pyasc means by it.
"""

import ast
import functools
import linecache
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

from ascendsim.asc import run_time_hooks
from ascendsim.asc.reg.bytecode import with_nested

_HOOKS = "__pyasc__"  # The global through which the new code reaches them.
_ITERATE = "iterate"
# Those that take a float on the left, by their names in `operator`.
_OPERATIONS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Mod: "mod",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
Node = TypeVar("Node", bound=ast.AST)


def _placed(new: Node, old: ast.stmt | ast.expr) -> Node:
    """Puts the nodes that have no place of their own where `old` starts."""
    start = ast.Pass(lineno=old.lineno, end_lineno=old.lineno, col_offset=0, end_col_offset=0)
    for node in ast.walk(new):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, start)
    return new


def _hook(name: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(_HOOKS, ast.Load()), name, ast.Load())
    return ast.Call(function, list(arguments), [])


def _passed_through(hook: str, variable: str) -> ast.stmt:
    """`variable = hook(variable)`."""
    value = _hook(hook, ast.Name(variable, ast.Load()))
    return ast.Assign([ast.Name(variable, ast.Store())], value)


def _operation(name: str, left: ast.expr, right: ast.expr, old: ast.expr | ast.stmt) -> ast.expr:
    call = _hook("operation", ast.Constant(name), left, right)
    return _placed(ast.copy_location(call, old), old)


def _if_bound(statement: ast.stmt) -> ast.stmt:
    handler = ast.ExceptHandler(ast.Name("NameError", ast.Load()), None, [ast.Pass()])
    return ast.Try([statement], [handler], [], [])


class _TileLoops(ast.NodeTransformer):
    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        item, *others = node.items
        call = item.context_expr
        is_method = isinstance(call, ast.Call) and getattr(call.func, "attr", None) == _ITERATE
        if others or not is_method:
            return node
        counter = item.optional_vars or ast.Name("__tile__", ast.Store())
        return _placed(ast.copy_location(ast.For(counter, call, node.body, []), node), node)


class _Marker(ast.NodeTransformer):
    """Rewrites the statements of one function."""

    def __init__(self, variables: frozenset[str]) -> None:
        self._variables = variables
        self._kept = 0

    def _keep(self, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        """An expression that gives `value` and keeps it, and one that gives it again."""
        self._kept += 1
        name = f"__decider_{self._kept}__"
        return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())

    def _assigned_in(self, node: ast.stmt) -> list[ast.stmt]:
        """Statements that make run-time whatever `node` assigns."""
        names = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        variables = sorted(assigned & self._variables)
        return [_if_bound(_passed_through("assigned", variable)) for variable in variables]

    def _with_outcome(self, node: ast.stmt, decider: ast.expr) -> list[ast.stmt]:
        outcome = ast.If(_hook("is_run_time", decider), self._assigned_in(node) or [ast.Pass()], [])
        return [_placed(node, node), _placed(outcome, node)]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        self.generic_visit(node)
        node.test, condition = self._keep(node.test)
        return self._with_outcome(node, condition)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call):
            node.iter.func = _hook("loop", node.iter.func)
        node.iter, trips = self._keep(node.iter)
        return self._with_outcome(node, trips)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        return [node, *[_placed(statement, node) for statement in self._assigned_in(node)]]

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        first_use, node.test = self._keep(node.test)
        return _placed(_hook("chosen", first_use, node), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return _placed(_hook("negation", node.operand), node)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = _OPERATIONS.get(type(node.op))
        return _operation(name, node.left, node.right, node) if name else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        name = _OPERATIONS.get(type(node.ops[0]))
        if name is None or len(node.ops) > 1:
            return node
        return _operation(name, node.left, node.comparators[0], node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        name = _OPERATIONS.get(type(node.op))
        if name is None or not isinstance(node.target, ast.Name):
            return node
        value = _operation(f"i{name}", ast.Name(node.target.id, ast.Load()), node.value, node)
        return _placed(ast.Assign([node.target], value), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _placed(_hook("callee", node.func), node)
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        if node.value is not None:
            node.value = _placed(_hook("returned", node.value), node)
        return node

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.pattern):  # It looks like an expression, and may hold no call.
            return node
        # pyasc has no inner scopes. Here one may be a vector function, which is traced as written.
        comprehensions = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
        if isinstance(node, (ast.FunctionDef, ast.Lambda, ast.ClassDef, *comprehensions)):
            return node
        return super().visit(node)


def _definition(module: ast.Module, code: CodeType) -> ast.FunctionDef | None:
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first_line == code.co_firstlineno:
                return node
    return None


@functools.lru_cache(maxsize=256)
def _marked(
    source: str, path: str, code: CodeType, run_time: tuple[str, ...] | None
) -> CodeType | None:
    """`run_time` names parameters. None leaves all the arithmetic to Python."""
    # The whole file is compiled, so that the function has its closure and its class as before.
    module = ast.parse(source, path)
    definition = _definition(module, code)
    if definition is None:
        return None
    _TileLoops().visit(definition)
    if run_time is not None:
        body = ast.Module(definition.body, [])
        _Marker(frozenset(code.co_varnames + code.co_cellvars)).visit(body)
        entry = [_placed(_passed_through("argument", name), definition) for name in run_time]
        definition.body = [*entry, *body.body]
    identity = (code.co_name, code.co_firstlineno, code.co_freevars)
    for new in with_nested(compile(module, path, "exec", dont_inherit=True)):
        if (new.co_name, new.co_firstlineno, new.co_freevars) == identity:
            return new
    return None


def mentions(function: object, name: str) -> bool:
    """Whether its own code has a global or an attribute of that name."""
    if not isinstance(function, FunctionType):
        return False
    return any(name in code.co_names for code in with_nested(function.__code__))


def with_tile_loops(function: Callable[..., Any]) -> Callable[..., Any]:
    if not (isinstance(function, FunctionType) and mentions(function, _ITERATE)):
        return function
    return _compiled_again(function, None) or function


def with_run_time_numbers(
    function: Callable[..., Any], constants: frozenset[str]
) -> Callable[..., Any] | None:
    """`function` as pyasc computes it, or None if its source cannot be had.

    `constants` names the parameters that stay compile-time values.
    """
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    if code.co_name == "<lambda>":  # pyasc compiles none, so it runs as any plain helper does.
        return function
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    run_time = tuple(name for name in parameters if name not in constants)
    function.__globals__[_HOOKS] = run_time_hooks
    return _compiled_again(function, run_time)


def _compiled_again(
    function: FunctionType, run_time: tuple[str, ...] | None
) -> Callable[..., Any] | None:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    try:
        marked = _marked(source, code.co_filename, code, run_time)
    except SyntaxError:  # The text under that name is not what Python compiled.
        return None
    if marked is None:
        return None
    new = FunctionType(
        marked, function.__globals__, None, function.__defaults__, function.__closure__
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new
