"""What only the kernel's text shows: the loop around a line, its callers, and a value's use.

A recording has the line of each call, and nothing of the Python around it. Where the text cannot
be read, or leaves a doubt, the recorded line is the answer.
"""

import ast
import linecache
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from ascendsim_isa.source import Site, file_and_line

_MOST_CALLERS = 8
_EXTREMES = ("max", "min", "maximum", "minimum")
_Loop = ast.For | ast.While


class SourceLine(NamedTuple):
    path: str
    number: int

    @property
    def location(self) -> str:
        return f"{os.path.basename(self.path)}:{self.number}"


class Caller(NamedTuple):
    line: SourceLine
    call: ast.Call
    variable: str | None  # The one that gets its result.


def line_of(place: Site | SourceLine) -> SourceLine:
    return place if isinstance(place, SourceLine) else SourceLine(*file_and_line(place))


def _nodes_of(path: str) -> list[ast.AST]:
    """The outer before the inner."""
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(path)))))
    except (SyntaxError, ValueError):  # The file has changed, or is a cell with magic in it.
        return []


def _last_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.ClassDef):
        return node.name
    return node.attr if isinstance(node, ast.Attribute) else None


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, context)}


def _holds(node: ast.stmt | ast.expr, line: SourceLine) -> bool:
    return node.lineno <= line.number <= (node.end_lineno or node.lineno)


def inner_loop(site: Site) -> SourceLine:
    """The head of the innermost loop around it."""
    line = line_of(site)
    loops = [x for x in _nodes_of(line.path) if isinstance(x, _Loop) and _holds(x, line)]
    return line._replace(number=loops[-1].lineno) if loops else line


class Source:
    """The files in which the instructions of one kernel were issued."""

    def __init__(self, kernel: str, paths: Iterable[str]) -> None:
        self._kernel = kernel
        self._around = cache(self._function_and_loops)
        self._call_at = cache(self._find_call)
        self._nodes = {path: _nodes_of(path) for path in paths}

    def _function_and_loops(self, line: SourceLine) -> tuple[ast.FunctionDef | None, list[_Loop]]:
        """The innermost function that holds the line, and its loops that do, outermost first."""
        function = None
        loops: list[_Loop] = []
        for node in self._nodes.get(line.path, ()):
            if isinstance(node, ast.FunctionDef) and _holds(node, line):
                function = node
                loops = []
            elif isinstance(node, _Loop) and _holds(node, line):
                loops.append(node)
        return function, loops

    @cached_property
    def _functions(self) -> dict[str, list[tuple[str, ast.FunctionDef]]]:
        """By name, each with its file. The name of a class leads to its constructor."""
        found: dict[str, list[tuple[str, ast.FunctionDef]]] = {}
        for path, nodes in self._nodes.items():
            for node in nodes:
                if isinstance(node, ast.FunctionDef):
                    found.setdefault(node.name, []).append((path, node))
                for method in node.body if isinstance(node, ast.ClassDef) else ():
                    if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                        found.setdefault(_last_name(node) or "", []).append((path, method))
        return found

    @cached_property
    def _calls(self) -> dict[str | None, list[Caller]]:
        """By the name that they call, those in the kernel and in the functions that it names."""
        found: dict[str | None, dict[ast.Call, Caller]] = {}
        names = [self._kernel]
        for name in names:
            for path, function in self._functions.get(name, ()):
                nodes = list(ast.walk(function))
                variables = {x.value: x.targets[0] for x in nodes if isinstance(x, ast.Assign)}
                for call in (node for node in nodes if isinstance(node, ast.Call)):
                    variable = _last_name(variables[call]) if call in variables else None
                    caller = Caller(SourceLine(path, call.lineno), call, variable)
                    found.setdefault(_last_name(call.func), {})[call] = caller
                    callee = _last_name(call.func)
                    if callee and callee not in names:
                        names.append(callee)
        return {name: sorted(calls.values(), key=_in_text_order) for name, calls in found.items()}

    def callers(self, place: Site | SourceLine) -> list[Caller]:
        """The kernel's calls of the function that holds this line, in the order of the text."""
        function, _ = self._around(line_of(place))
        if function is None or len(self._functions[function.name]) > 1:
            return []
        return self._calls.get(function.name, [])

    def outer_loop(self, site: Site) -> SourceLine:
        """The head of the outermost loop around it, also through the calls that lead to it."""
        best = line_of(site)
        lines = {best}
        for _ in range(_MOST_CALLERS):
            found = [(line.path, self._around(line)[1]) for line in lines]
            heads = {SourceLine(path, loops[0].lineno) for path, loops in found if loops}
            if len(heads) == 1:
                (best,) = heads
            lines = {caller.line for line in lines for caller in self.callers(line)}
        return best

    def is_in_a_wrapper(self, site: Site) -> bool:
        """Whether the function that holds it has no loop, as one that only makes a buffer."""
        function, _ = self._around(line_of(site))
        return function is not None and not any(isinstance(x, _Loop) for x in ast.walk(function))

    def varies_the_count_of_buffers(self, site: Site) -> bool:
        """Whether the line gives init_buffer a count that is a variable of its function."""
        line = line_of(site)
        function, _ = self._around(line)
        if function is None:
            return False
        variables = {x.arg for x in (*function.args.args, *function.args.kwonlyargs)}
        variables |= _names(function, ast.Store)
        call = self._call_at(site)
        if call is None or _last_name(call.func) != "init_buffer":
            return False
        counts = [*call.args[1:2], *(x.value for x in call.keywords if x.arg == "num")]
        return any(isinstance(count, ast.Name) and count.id in variables for count in counts)

    def _find_call(self, site: Site) -> ast.Call | None:
        _, end_line, _, end_column = list(site.code.co_positions())[site.offset // 2]
        for node in self._nodes.get(site.code.co_filename, ()):
            if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == (
                end_line,
                end_column,
            ):
                return node
        return None

    def buffer_name(self, site: Site) -> str | None:
        """The variable for which this call makes a buffer, even where one line makes several."""
        call = self._call_at(site)
        if call is None:
            return None
        if call.args and _last_name(call.func) == "init_buffer":
            return _last_name(call.args[0])
        for node in self._nodes.get(site.code.co_filename, ()):
            if isinstance(node, ast.Assign) and call in ast.walk(node.value):
                return _last_name(node.targets[0])
        return None

    def calls_own_code(self, site: Site) -> bool:
        """Whether it calls a function of these files, as opposed to one of a library."""
        call = self._call_at(site)
        return call is not None and _last_name(call.func) in self._functions

    def line_that_says(self, word: str, site: Site) -> SourceLine:
        """Its own; or, for a wrapper, the one call of that with this word in it."""
        own = line_of(site)
        if word in linecache.getline(*own):
            return own
        found = {x.line for x in self.callers(site) if word in map(_last_name, ast.walk(x.call))}
        return found.pop() if len(found) == 1 else own

    def carries_a_variable(self, site: Site, accesses: Iterable[Site]) -> bool:
        """Whether each trip of the innermost loop around it takes one from the trip before.

        `accesses` has all the scalar accesses that the loop made.
        """
        _, loops = self._around(line_of(site))
        if not loops:
            return False
        loop = loops[-1]
        numbers = {line_of(access).number for access in accesses}
        statements = [x for x in _that_ran(loop.body, numbers) if not _only_counts(x)]
        assigned = {name for statement in statements for name in _names(statement, ast.Store)}
        fresh = _names(loop.target, ast.Store) if isinstance(loop, ast.For) else set()
        return _reads_before_it_sets(statements, assigned, fresh)

    def only_reduces(self, site: Site) -> bool:
        """Whether its loop is one statement, such as `total += ...` or `top = max(top, ...)`."""
        call = self._call_at(site)
        _, loops = self._around(line_of(site))
        if not loops or len(loops[-1].body) > 1 or not isinstance(loops[-1], ast.For):
            return False
        match loops[-1].body[0]:
            case ast.AugAssign(op=ast.Add(), value=term):
                return _is_just(call, term)
            case ast.Assign([total], ast.BinOp(left, ast.Add(), right)):
                operands = [left, right]
            case ast.Assign([total], ast.Call(func, operands)) if _last_name(func) in _EXTREMES:
                pass
            case _:
                return False
        others = [x for x in operands if ast.unparse(x) != ast.unparse(total)]
        return len(operands) == 2 and len(others) == 1 and _is_just(call, others[0])

    def gives_an_index(self, site: Site) -> bool:
        """Whether the value that this line reads becomes an index, or the bound of a loop."""
        return self._reaches(site, _indices)

    def computes_with(self, site: Site) -> bool:
        """Whether Python does arithmetic on the value that this line reads."""
        return self._reaches(site, lambda x: (y for y in ast.walk(x) if isinstance(y, ast.BinOp)))

    def _reaches(self, site: Site, uses: Callable[[ast.FunctionDef], Iterator[ast.AST]]) -> bool:
        line = line_of(site)
        function, _ = self._around(line)
        if function is None:
            return False
        holders: set[str] = set()
        assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
        for assignment in sorted(assignments, key=lambda node: node.lineno):
            if _has_the_value(assignment.value, line.number, holders):
                for target in assignment.targets:
                    holders |= _names(target, ast.Store)
        return any(_has_the_value(node, line.number, holders) for node in uses(function))


def _is_just(call: ast.Call | None, expression: ast.expr) -> bool:
    """Whether the expression is that call, or float() or int() of it."""
    if isinstance(expression, ast.Call) and _last_name(expression.func) in ("float", "int"):
        return expression.args == [call]
    return expression is call


def _in_text_order(caller: Caller) -> tuple[SourceLine, int]:
    return caller.line, caller.call.col_offset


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
    return is_step and not _names(statement, ast.Load)


def _reads_before_it_sets(statements: list[ast.stmt], assigned: set[str], fresh: set[str]) -> bool:
    for statement in statements:
        if isinstance(statement, ast.If):
            if _names(statement.test, ast.Load) & assigned - fresh:
                return True
            branches = (statement.body, statement.orelse)
            if any(_reads_before_it_sets(branch, assigned, fresh) for branch in branches):
                return True
        else:
            read = _names(statement, ast.Load)
            if isinstance(statement, ast.AugAssign):
                if not isinstance(statement.target, ast.Name):
                    return True  # It adds to an attribute or an item, which outlives the trip.
                read.add(statement.target.id)
            if read & assigned - fresh:
                return True
        fresh = fresh | _names(statement, ast.Store)
    return False


def _has_the_value(expression: ast.AST, number: int, holders: set[str]) -> bool:
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id in holders:
            return True
        is_read = isinstance(node, ast.Attribute) and node.attr == "get_value"
        if is_read and isinstance(node, ast.expr) and node.end_lineno == number:
            return True
    return False


def _indices(function: ast.FunctionDef) -> Iterator[ast.AST]:
    for node in ast.walk(function):
        if isinstance(node, ast.For):
            yield node.iter
        elif isinstance(node, ast.Subscript):
            yield node.slice
