"""The `ogive` command: a thin layer over fitting, the model and the report."""

import atexit
import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from ogive.cli.deferred_imports import defer_imports
from ogive.errors import OgiveError

# Each command is imported only when it runs, so that `predict` does not import the optimiser.
_COMMAND_HELP = {
    "fit": "Fit a model to a table and print its summary.",
    "summary": "Print the summary of a saved model.",
    "predict": "Write a prediction for each row of a table.",
    "evaluate": "Score a model on rows with known outcomes, or choose its threshold.",
    "explain": "Show the contribution of each column or word to one prediction.",
    "scorecard": "Print the points of each bin of a binned model, or score a table.",
    "drift": "Measure how far each column and the score have moved from training.",
    "export": "Write a model as a SQL query or an ONNX graph.",
    "diagnose": "Print likelihood-ratio tests, marginal effects, collinearity and influence.",
    "compare": "Test two nested models against each other.",
    "odds-ratios": "Print a paper's table of crude and adjusted odds ratios.",
    "covariance": "Print the covariance matrix of the coefficients.",
    "groups": "Print each group's fixed effect, or the mode of its random intercept.",
    "contrast": "Estimate or jointly test linear combinations of the coefficients.",
    "margins": "Print average predicted probabilities.",
    "effects": "Print risk differences, risk ratios or odds ratios, overall or by group.",
    "nonlinearity": "Test whether each spline or polynomial is a straight line.",
    "pool": "Pool the fits to multiply imputed tables.",
    "plot": "Draw one plot of a model to an image file.",
}
# Every other command has a module of its own name.
_POSTESTIMATION_COMMANDS = {
    "odds-ratios",
    "covariance",
    "groups",
    "contrast",
    "margins",
    "effects",
    "nonlinearity",
    "pool",
}

app = App(
    name="ogive",
    help="Logistic regression that is fast, exact and right by default.",
    help_format="plaintext",
    default_parameter=Parameter(negative_bool=(), negative_iterable=()),
)
for _index, (_name, _help) in enumerate(_COMMAND_HELP.items()):
    _module = "postestimation" if _name in _POSTESTIMATION_COMMANDS else _name
    _function = f"ogive.cli.commands.{_module}:run_{_name.replace('-', '_')}"
    app.command(_function, name=_name, help=_help, sort_key=_index)


def run(arguments: Sequence[str]) -> int:
    """Execute one command line and return its exit status. A failure is one sentence on standard error."""
    from ogive.cli import console

    if sys.platform != "win32":
        # Importing Polars makes system calls resume after Ctrl-C, so a wait for input would never end.
        signal.siginterrupt(signal.SIGINT, True)
    try:
        with console.show_diagnostics():
            command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Flushing stdout at exit would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except CycloptsError as error:
        console.print_diagnostic(f"error: {' '.join(str(error).split())}")
        return 2
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in a compiled library is not an Exception.
        if os.environ.get("OGIVE_DEBUG"):
            raise
        console.print_diagnostic(f"error: {_describe_error(error)}")
        return 1
    return 0


def _describe_error(error: BaseException) -> str:
    if isinstance(error, OgiveError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; for a large table, give fit a --memory limit to stream it."
    if isinstance(error, OSError):
        reason = str(error.strerror or error).rstrip(".")
        return f"Cannot use {error.filename}: {reason.lower()}." if error.filename else f"{reason}."
    detail = str(error).strip().partition("\n")[0].rstrip(".")
    return (
        f"Ogive failed unexpectedly ({type(error).__name__}: {detail}); set OGIVE_DEBUG=1 for the traceback."
    )


def main() -> None:
    """Run the command line of this process."""
    # SIGTERM must remove temporary files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Each copy of OpenBLAS would spin for a tenth of a second when loaded, and again after every call.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # polars sizes its pool when it is imported, which is before the flags are parsed.
    if threads := re.search(r" --threads[= ]([1-9]\d*)\b", " ".join(sys.argv)):
        os.environ["POLARS_MAX_THREADS"] = threads[1]
    defer_imports()
    # Imports allocate many objects and no garbage, so collection is deferred until they have finished.
    gc.disable()
    gc_timer = threading.Timer(2, gc.enable)
    gc_timer.daemon = True
    gc_timer.start()
    status = None

    # Registered before the libraries are imported, so that it runs after their exit handlers.
    @atexit.register
    def exit_immediately() -> None:
        """Skip interpreter finalisation, which is slow with so many modules loaded."""
        if status is not None:
            sys.stdout.flush()
            os._exit(status)

    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    sys.exit(status)
