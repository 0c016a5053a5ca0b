"""The `angionode-train` command."""

from importlib.util import find_spec

import typer

from training.command import train
from training.data.command import check
from training.evaluation.command import compare, evaluate
from training.evaluation.runs.command import evaluate_runs

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Check data sets, train models from recipes, and evaluate them."""
    if not all(find_spec(name) for name in ("torch", "onnx", "matplotlib")):
        typer.echo(
            "Training needs more packages: install angionode with its `train` extra.", err=True
        )
        raise typer.Exit(1)


for command in (check, train, evaluate, evaluate_runs, compare):
    app.command()(command)
