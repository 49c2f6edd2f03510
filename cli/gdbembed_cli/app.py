"""What every command has in common: option groups, `--json`, and errors without a traceback."""

import atexit
import gc
import inspect
import io
import json
import logging
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from gdbembed.models import NAMES
from gdbembed.runtime.errors import GdbembedError
from gdbembed_cli.options import GROUPS, Place

app = typer.Typer(
    help="Embed a graph that lives in DuckDB or Neo4j, and query the result in plain SQL or Cypher.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Command = Callable[..., Any]


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up now, since a progress bar redirects it


def command(show: Callable[[Any], None], name: str | None = None) -> Callable[[Command], Command]:
    """Register a function that returns a document. `show` prints it for people."""

    def register(function: Command) -> Command:
        own = inspect.signature(function).parameters
        groups = {group: inspect.signature(GROUPS[group]).parameters for group in own if group in GROUPS}

        def run(as_json: bool, **given: Any) -> None:
            try:
                with ExitStack() as stack:
                    for group, members in groups.items():
                        given[group] = made = GROUPS[group](**{member: given.pop(member) for member in members})
                        if isinstance(made, Place):
                            stack.enter_context(made.db)
                    document = function(**given)
            except (GdbembedError, OSError, MemoryError) as error:
                fail(str(error) or "Out of memory.", getattr(error, "status", 1), as_json)
            except (KeyboardInterrupt, SystemError) as error:
                if not _is_interrupt(error):
                    raise
                fail("Stopped. What is published is whole.", 1, as_json)
            print(to_json(document)) if as_json else show(document)
            if document.get("outcome") == "rejected":
                raise typer.Exit(3)

        flat = [member for parameter in own.values() for member in groups.get(parameter.name, {"": parameter}).values()]
        flat.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json))
        flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]
        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
        app.command(name or function.__name__, help=inspect.getdoc(function))(run)
        return function

    return register


def _is_interrupt(error: BaseException | None) -> bool:
    """Numba wraps one in a SystemError, if it arrives while a compiled function hands back its result."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__))


def fail(message: str, status: int, as_json: bool) -> None:
    print(f"Error: {message}", file=sys.stderr)
    if as_json:
        print(to_json({"error": message}))
    raise typer.Exit(status)


def to_json(document: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(document), indent=2, default=str)


def start() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves a gigabyte, which `ulimit` counts
    gc.set_threshold(100_000)  # imports, SymPy and Numba make millions of small objects that live on
    atexit.register(gc.freeze)  # or Python would search them all for cycles as it exits, which takes up to a second
    log = logging.getLogger("gdbembed")
    log.setLevel(logging.INFO)
    log.addHandler(Notes())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for what its encoding lacks
    try:
        try:
            app(_with_lists_joined(sys.argv[1:]), prog_name="gdbembed")
        finally:
            sys.stdout.flush()
    except OSError as error:  # the commands report their own, so this one is from printing
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again as it exits
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"Error: Cannot write the output: {error.strerror}.")


def _with_lists_joined(words: list[str]) -> list[str]:
    """Let `--dims 2 4 8` mean `--dims 2,4,8`, and likewise `--spaces`."""
    joined: list[str] = []
    for word in words:
        if joined[-2:-1] in (["--dims"], ["--spaces"]) and (word.isdecimal() or word in NAMES):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined
