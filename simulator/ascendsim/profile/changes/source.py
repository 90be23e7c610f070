"""What only the kernel's text shows: the loop around a line, its callers, and its names.

A recording has the line of each call, and nothing of the Python around it. Where the text cannot
be read, or leaves a doubt, the recorded line is the answer.
"""

import ast
import linecache
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

from ascendsim.profile.changes import python_flow
from ascendsim.profile.changes.python_flow import Loop, last_name, names_in
from ascendsim_isa.source import Site, file_and_line, file_name

_MOST_CALLERS = 8


class SourceLine(NamedTuple):
    path: str
    number: int

    @property
    def location(self) -> str:
        return f"{file_name(self.path)}:{self.number}"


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


def _holds(node: ast.stmt | ast.expr, line: SourceLine) -> bool:
    return node.lineno <= line.number <= (node.end_lineno or node.lineno)


def _loops_around(line: SourceLine) -> list[Loop]:
    return [x for x in _nodes_of(line.path) if isinstance(x, Loop) and _holds(x, line)]


def inner_loop(site: Site) -> SourceLine:
    """The head of the innermost loop around it."""
    line = line_of(site)
    loops = _loops_around(line)
    return line._replace(number=loops[-1].lineno) if loops else line


def hardware_loop(sites: Iterable[Site]) -> SourceLine | None:
    """The head of that which has these instructions. Python's own loops run only while tracing."""
    lines = list(dict.fromkeys(map(line_of, sites)))
    for line in lines:
        for loop in reversed(_loops_around(line)):
            if python_flow.may_run_on_the_core(loop):
                return line._replace(number=loop.lineno)
    return lines[0] if lines else None


class Source:
    """The files in which the instructions of one kernel were issued."""

    def __init__(self, kernel: str, paths: Iterable[str]) -> None:
        self._kernel = kernel
        self._around = cache(self._function_and_loops)
        self._call_at = cache(self._find_call)
        self._nodes = {path: _nodes_of(path) for path in paths}

    def _function_and_loops(self, line: SourceLine) -> tuple[ast.FunctionDef | None, list[Loop]]:
        """The innermost function that holds the line, and its loops that do, outermost first."""
        function = None
        loops: list[Loop] = []
        for node in self._nodes.get(line.path, ()):
            if isinstance(node, ast.FunctionDef) and _holds(node, line):
                function = node
                loops = []
            elif isinstance(node, Loop) and _holds(node, line):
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
                        found.setdefault(last_name(node) or "", []).append((path, method))
        return found

    @cached_property
    def _calls(self) -> dict[str | None, list[Caller]]:
        """By the name that they call, those in the kernel and in the functions that it names."""
        found: dict[str | None, dict[ast.Call, Caller]] = {}
        names = [self._kernel]
        if self._kernel not in self._functions:  # It was given another name.
            names = [name for name, defs in self._functions.items() if _is_a_kernel(defs[0][1])]
        for name in names:
            for path, function in self._functions.get(name, ()):
                nodes = list(ast.walk(function))
                variables = {x.value: x.targets[0] for x in nodes if isinstance(x, ast.Assign)}
                for call in (node for node in nodes if isinstance(node, ast.Call)):
                    variable = last_name(variables[call]) if call in variables else None
                    caller = Caller(SourceLine(path, call.lineno), call, variable)
                    found.setdefault(last_name(call.func), {})[call] = caller
                    callee = last_name(call.func)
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
        return function is not None and not any(isinstance(x, Loop) for x in ast.walk(function))

    def varies_the_count_of_buffers(self, site: Site) -> bool:
        """Whether the line gives init_buffer a count that is a variable of its function."""
        line = line_of(site)
        function, _ = self._around(line)
        if function is None:
            return False
        variables = {x.arg for x in (*function.args.args, *function.args.kwonlyargs)}
        variables |= names_in(function, ast.Store)
        call = self._call_at(site)
        if call is None or last_name(call.func) != "init_buffer":
            return False
        counts = [*call.args[1:2], *(x.value for x in call.keywords if x.arg == "num")]
        return any(isinstance(count, ast.Name) and count.id in variables for count in counts)

    def _find_call(self, site: Site) -> ast.Call | None:
        _, end_line, _, end_column = list(site.code.co_positions())[site.offset // 2]
        calls = [x for x in self._nodes.get(site.code.co_filename, ()) if isinstance(x, ast.Call)]
        by_end = {(call.end_lineno, call.end_col_offset): call for call in calls}
        return by_end.get((end_line, end_column))

    def buffer_name(self, site: Site) -> str | None:
        """The variable for which this call makes a buffer, even where one line makes several."""
        call = self._call_at(site)
        if call is None:
            return None
        if call.args and last_name(call.func) == "init_buffer":
            return last_name(call.args[0])
        for node in self._nodes.get(site.code.co_filename, ()):
            if isinstance(node, ast.Assign) and call in ast.walk(node.value):
                return last_name(node.targets[0])
        return None

    def calls_own_code(self, site: Site) -> bool:
        """Whether it calls a function of these files, as opposed to one of a library."""
        call = self._call_at(site)
        return call is not None and last_name(call.func) in self._functions

    def line_that_says(self, word: str, site: Site) -> SourceLine:
        """Its own; or, for a wrapper, the one call of that with this word in it."""
        own = line_of(site)
        if word in linecache.getline(*own):
            return own
        found = {x.line for x in self.callers(site) if word in map(last_name, ast.walk(x.call))}
        return found.pop() if len(found) == 1 else own

    def carries_a_variable(self, site: Site, accesses: Iterable[Site]) -> bool:
        """Whether each trip of the innermost loop around it takes one from the trip before.

        `accesses` has all the scalar accesses that the loop made.
        """
        _, loops = self._around(line_of(site))
        numbers = {line_of(access).number for access in accesses}
        return bool(loops) and python_flow.carries_a_variable(loops[-1], numbers)

    def only_reduces(self, site: Site) -> bool:
        """Whether the loop around this read only adds up what it reads, or compares it."""
        read = self._call_at(site)
        function, loops = self._around(line_of(site))
        if read and function and python_flow.is_summed_by_a_builtin(function, read):
            return True
        return bool(read and loops and python_flow.only_reduces(loops[-1], read))

    def loop_around(self, site: Site) -> Loop | None:
        """The innermost one in its own function."""
        _, loops = self._around(line_of(site))
        return loops[-1] if loops else None

    def may_keep_several_totals(self, site: Site) -> bool:
        """Whether reads that follow one another could belong to different sums, as of rows."""
        _, loops = self._around(line_of(site))
        return len(loops) > 1 and python_flow.collects_values(loops[-2])

    def gives_an_index(self, site: Site) -> bool:
        """Whether the value that this line reads becomes an index, or the bound of a loop."""
        line = line_of(site)
        function, _ = self._around(line)
        return bool(function and python_flow.reaches(function, line.number, python_flow.indices))

    def computes_with(self, site: Site) -> bool:
        """Whether Python does arithmetic on the value that this line reads."""
        line = line_of(site)
        function, _ = self._around(line)
        return bool(function and python_flow.reaches(function, line.number, python_flow.arithmetic))


def _in_text_order(caller: Caller) -> tuple[SourceLine, int]:
    return caller.line, caller.call.col_offset


def _is_a_kernel(function: ast.FunctionDef) -> bool:
    marks = [x.func if isinstance(x, ast.Call) else x for x in function.decorator_list]
    return "jit" in map(last_name, marks)
