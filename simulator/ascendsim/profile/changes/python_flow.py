"""What a kernel's Python does with the values that it reads, as far as its text shows."""

import ast
import builtins
from collections.abc import Callable, Iterator

Loop = ast.For | ast.While
_EXTREMES = ("max", "min", "maximum", "minimum")


def last_name(node: ast.AST) -> str | None:
    """Such as `b` of `a.b`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.ClassDef):
        return node.name
    return node.attr if isinstance(node, ast.Attribute) else None


def names_in(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, context)}


def may_run_on_the_core(loop: Loop) -> bool:
    """Whether it goes through asc.range or a helper, and not through a list or Python's range."""
    if not isinstance(loop, ast.For) or not isinstance(loop.iter, ast.Call):
        return False
    function = loop.iter.func
    if isinstance(function, ast.Name):
        return not hasattr(builtins, function.id)
    return last_name(function) not in ("items", "keys", "values")


def carries_a_variable(loop: Loop, lines_that_ran: set[int]) -> bool:
    """Whether each trip takes one from the trip before. A mere counter does not count."""
    statements = [x for x in _that_ran(loop.body, lines_that_ran) if not _only_counts(x)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    held = [node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)]
    if any(isinstance(node.ctx, ast.Store) for node in held):
        return True  # An attribute or an item outlives the trip.
    assigned = {name for statement in statements for name in names_in(statement, ast.Store)}
    fresh = names_in(loop.target, ast.Store) if isinstance(loop, ast.For) else set()
    return _reads_before_it_sets(statements, assigned, fresh)


def _that_ran(statements: list[ast.stmt], numbers: set[int]) -> Iterator[ast.stmt]:
    """Less each side of a branch whose scalar accesses are on none of the lines that ran."""
    for statement in statements:
        if not isinstance(statement, ast.If):
            yield statement
            continue
        sides = []
        for side in (statement.body, statement.orelse):
            nodes = [x for own in side for x in ast.walk(own) if isinstance(x, ast.Attribute)]
            accesses = {x.end_lineno for x in nodes if x.attr in ("get_value", "set_value")}
            has_run = not accesses or not accesses.isdisjoint(numbers)
            sides.append(list(_that_ran(side, numbers)) if has_run else [])
        yield ast.If(statement.test, *sides)


def _only_counts(statement: ast.stmt) -> bool:
    is_step = isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub)
    return is_step and not names_in(statement, ast.Load)


def _reads_before_it_sets(statements: list[ast.stmt], assigned: set[str], fresh: set[str]) -> bool:
    for statement in statements:
        if isinstance(statement, ast.If):
            if names_in(statement.test, ast.Load) & assigned - fresh:
                return True
            branches = (statement.body, statement.orelse)
            if any(_reads_before_it_sets(branch, assigned, fresh) for branch in branches):
                return True
        else:
            read = names_in(statement, ast.Load)
            if isinstance(statement, ast.AugAssign):
                read |= names_in(statement.target, ast.Store)
            if read & assigned - fresh:
                return True
        fresh = fresh | names_in(statement, ast.Store)
    return False


def only_reduces(loop: Loop, read: ast.Call) -> bool:
    """Whether it is one statement, such as `total += read` or `top = max(top, read)`."""
    if not isinstance(loop, ast.For):
        return False
    match loop.body:
        case [ast.AugAssign(op=ast.Add(), value=term)]:
            return _is_just(read, term)
        case [ast.Assign([total], ast.BinOp(left, ast.Add(), right))]:
            operands = [left, right]
        case [ast.Assign([total], ast.Call(function, arguments))]:
            operands = arguments if last_name(function) in _EXTREMES else []
        case _:
            return False
    others = [x for x in operands if ast.unparse(x) != ast.unparse(total)]
    return len(operands) == 2 and len(others) == 1 and _is_just(read, others[0])


def sums_products(loop: Loop) -> bool:
    """Whether it is the one statement `total += read * read`, or that written out."""
    match loop.body if isinstance(loop, ast.For) else []:
        case [ast.AugAssign(ast.Name(), ast.Add(), ast.BinOp(left, ast.Mult(), right))]:
            return _is_a_read(left) and _is_a_read(right)
        case [ast.Assign([ast.Name(total)], ast.BinOp(ast.Name(old), ast.Add(), term))]:
            if total == old and isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mult):
                return _is_a_read(term.left) and _is_a_read(term.right)
    return False


def stores_a_sum(loop: Loop) -> bool:
    """Whether it is the one statement `tensor.set_value(index, read + read)`."""
    match loop.body if isinstance(loop, ast.For) else []:
        case [ast.Expr(ast.Call(function, [_, ast.BinOp(left, ast.Add(), right)]))]:
            return last_name(function) == "set_value" and _is_a_read(left) and _is_a_read(right)
    return False


def collects_values(loop: Loop) -> bool:
    """Whether it keeps some in a list or an array of Python's, which leaves no record."""
    for node in ast.walk(loop):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Call(ast.Attribute(attr="append")):
                return True
    return False


def _is_a_read(expression: ast.expr) -> bool:
    """Whether it is a call of get_value, or float() of one."""
    match expression:
        case ast.Call(ast.Name("float"), [inner]):
            return _is_a_read(inner)
        case ast.Call(ast.Attribute(attr="get_value")):
            return True
    return False


def is_summed_by_a_builtin(function: ast.FunctionDef, read: ast.Call) -> bool:
    """As in `sum(read for i in range(n))`, or the same with max or min."""
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Name("sum" | "max" | "min"), [terms], []):
                if isinstance(terms, ast.GeneratorExp | ast.ListComp) and _is_just(read, terms.elt):
                    return not any(loop.ifs for loop in terms.generators)
    return False


def _is_just(call: ast.Call, expression: ast.expr) -> bool:
    """Whether the expression is that call, or float() or int() of it."""
    if isinstance(expression, ast.Call) and last_name(expression.func) in ("float", "int"):
        return expression.args == [call]
    return expression is call


def reaches(
    function: ast.FunctionDef, number: int, uses: Callable[[ast.FunctionDef], Iterator[ast.AST]]
) -> bool:
    """Whether the value that get_value reads on this line gets into one of those expressions."""
    holders: set[str] = set()
    assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
    for assignment in sorted(assignments, key=lambda node: node.lineno):
        if _has_the_value(assignment.value, number, holders):
            for target in assignment.targets:
                holders |= names_in(target, ast.Store)
    return any(_has_the_value(node, number, holders) for node in uses(function))


def _has_the_value(expression: ast.AST, number: int, holders: set[str]) -> bool:
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id in holders:
            return True
        is_read = isinstance(node, ast.Attribute) and node.attr == "get_value"
        if is_read and isinstance(node, ast.expr) and node.end_lineno == number:
            return True
    return False


def indices(function: ast.FunctionDef) -> Iterator[ast.AST]:
    for node in ast.walk(function):
        if isinstance(node, ast.For):
            yield node.iter
        elif isinstance(node, ast.Subscript):
            yield node.slice


def arithmetic(function: ast.FunctionDef) -> Iterator[ast.AST]:
    return (node for node in ast.walk(function) if isinstance(node, ast.BinOp))
