"""The equation command."""

from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.terminal import say
from nearcase.cli.train import ModelName, check_may_replace, model_name
from nearcase.domain.matching import listed


def equation(
    spec: Annotated[
        Path,
        typer.Argument(metavar="SPEC", exists=True, dir_okay=False, help="A spec that has an equation."),
    ],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The file to write.")],
    name: ModelName = None,
) -> None:
    """Make a bundle from a published score's formula, with no table."""
    check_may_replace(out)
    name = model_name(name, out)

    from nearcase.bundle.archive import save_bundle
    from nearcase.bundle.bundle import Bundle
    from nearcase.specs.equation import read_equation_spec

    bundle = Bundle.of_equation(name, read_equation_spec(spec.read_bytes()))
    out.parent.mkdir(parents=True, exist_ok=True)
    save_bundle(bundle, out)

    say(f"It gives the risk of: {bundle.model.task.wording.subject}.")
    if examples := bundle.card["equation"]["examples"]:
        say(f"The formula agrees with its worked examples: {len(examples)} of {len(examples)}.")
    else:
        say("Nothing checks this formula. Add a worked example from its source to `examples`.", err=True)
    if unused := [feature.name for feature in bundle.spec.features if not feature.used]:
        say(f"The formula does not use {listed(unused)}. Is a term missing?", err=True)
    say(f"Bundle: {out}")
