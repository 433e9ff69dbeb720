"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Decoder = Annotated[str, typer.Option(help="The video decoder: pyav or decord.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, or auto for CUDA where there is one.")]
