"""The option `--model`. `hoi_model.load` says what its value means."""

from typing import Annotated

import typer

from hoi_cli import workspace

Model = Annotated[
    str | None,
    typer.Option(
        help="A run folder, a checkpoint, a name such as siglip, hf:NAME, or module:factory.",
        show_default="the newest run",
    ),
]


def source_or_newest_run(source: str | None) -> str:
    from hoi_data import InputError

    if found := source or workspace.newest_run():
        return str(found)
    raise InputError(f"There is no run in {workspace.RUNS}/. Run hoi train, or give --model.")
