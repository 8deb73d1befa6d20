"""The arguments that several commands take."""

from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(help="A checkpoint's folder or Hub id.")]
Data = Annotated[str, Argument(help="The shards' folder or Hub id.")]
Fps = Annotated[float | None, Option(help="Frames a second, if not that of the training files.")]
Crops = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]X,Y,W,H",
        help="Take this box of pixels from each frame; repeat it with names for several cages. "
        "A model keeps its crops, and 'none' takes whole frames.",
    ),
]
Revision = Annotated[str | None, Option(help="The branch, tag or commit of a model on the Hub.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps; by default a GPU if there is one.")]
