"""The arguments that several commands take."""

from collections import Counter
from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.core import TyperCommand

from ssm_hf.errors import InputError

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
Keypoints = Annotated[
    str | None, Option(metavar="MODEL=FILE,...", help="Your names for the model's keypoints, where they differ.")
]
Revision = Annotated[str | None, Option(help="The branch, tag or commit of a model on the Hub.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps; by default a GPU if there is one.")]


def arguments(context: Context, *own: str) -> dict[str, Any]:
    """What a command hands on to its function: all that has a value, but for the options that are its `own`."""
    return {name: value for name, value in context.params.items() if name not in own and value is not None}


class Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, of which Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]}: is given {count} times, but takes one value. Keep one.")
        return super().parse_args(ctx, args)
