"""Puts the commands together, and turns errors into messages and exit codes."""

import gc
import io
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

import ascendsim
from ascendsim.cli.devices import devices
from ascendsim.cli.explore import explore
from ascendsim.cli.report import report
from ascendsim.cli.run import run
from ascendsim_isa.errors import KernelError, printable

_BAD_INPUT = 2


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one; the first would be dropped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:  # Typer's context is private.
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option in given:
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                raise ValueError(f"{option.opts[0]} is given twice, and {self.name} takes one")
        return super().parse_args(ctx, args)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=_Command, no_args_is_help=True)(run)
app.command(cls=_Command, no_args_is_help=True)(explore)
app.command(cls=_Command)(devices)
app.command(cls=_Command, no_args_is_help=True)(report)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ascendsim {ascendsim.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate kernels on the Ascend 950 NPU: values, checks and cycles.

    Start with: ascendsim run rms_norm_quant_v3 --shape 4096x8192
    """


def _refuse(text: str) -> NoReturn:
    print(printable(f"error: {text}"), file=sys.stderr)
    sys.exit(_BAD_INPUT)


def main() -> None:
    """Exits with 1 for a faulty kernel or a failed comparison, and 2 for bad input."""
    gc.freeze()  # What is imported stays, so no collection need look at it, even at the exit.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # ASCII is what Python reports where no locale is set; UTF-8 then loses nothing.
            encoding = "utf-8" if stream.encoding == "ascii" else stream.encoding
            stream.reconfigure(encoding=encoding, errors="replace")
    try:
        app(prog_name="ascendsim")
    except KernelError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _refuse(str(error) or "out of memory")
    except ValueError as error:
        _refuse(str(error))
