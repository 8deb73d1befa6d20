"""The model's steps at THUMOS'14's size, beside MiniROAD's shape and the small GRU, its nearest rival in accuracy."""

from collections.abc import Iterator

from scripts.speed.bench import OUT, Run, call, command, device, scaled
from scripts.speed.table import Job, figure, spread

RIVALS = {"MiniROADShape": "MiniROAD's shape", "SmallGRU": "The small GRU"}
STEPS, TURNS = scaled(3000, least=64), scaled(3)

UNTRAINED = call("steps.save_default", OUT).wrote()
EXPORT = command("export", UNTRAINED, "out.onnx")
EXPORT_RIVALS = call("steps.export_baselines", *RIVALS)
EXPORTS = {"default": EXPORT.wrote("out.onnx")} | {name: EXPORT_RIVALS.wrote(f"{name}.onnx") for name in RIVALS}

IN_TORCH = {name: call("steps.live_step", name, STEPS, device) for name in ("default", "paper", *RIVALS)}
IN_ONNX = {name: call("exported.live_step", path, STEPS) for name, path in EXPORTS.items()}
VIDEOS = {name: call("steps.whole_video", name, scaled(2), device) for name in ("default", *RIVALS)}


def _beside_rivals(name: str, runs: dict[str, Run]) -> Iterator[Job]:
    for rival, rival_name in RIVALS.items():
        yield Job(name, spread(runs["default"]), rival_name, spread(runs[rival]), takes_device=runs is IN_TORCH)


def _phases(name: str, run: Run, in_torch: bool) -> Job:
    out_of_phase, in_phase = (figure(run, key, "ms") for key in ("out_of_phase_ms", "in_phase_ms"))
    return Job(name, out_of_phase, "In phase", in_phase, takes_device=in_torch)


JOBS = (
    *_beside_rivals("A live step in PyTorch", IN_TORCH),
    Job(
        "A live step of the `paper` preset in PyTorch",
        spread(IN_TORCH["paper"]),
        RIVALS["MiniROADShape"],
        spread(IN_TORCH["MiniROADShape"]),
        takes_device=True,
    ),
    *_beside_rivals("The exported step", IN_ONNX),
    Job(
        "The exported step, 99th percentile",
        figure(IN_ONNX["default"], "p99_ms", "ms"),
        "The median of MiniROAD's shape",
        figure(IN_ONNX["MiniROADShape"], "median_ms", "ms"),
    ),
    _phases("A step of 64 streams out of phase, in PyTorch", call("steps.many_streams", TURNS, device), True),
    _phases(
        "A step of 64 streams out of phase, exported, in `LiveDetector`",
        call("exported.many_streams", EXPORTS["default"], TURNS),
        False,
    ),
    *(
        Job(
            "A whole video of 2,048 rows in PyTorch",
            figure(VIDEOS["default"], "mean_ms", "ms"),
            rival_name,
            figure(VIDEOS[rival], "mean_ms", "ms"),
            takes_device=True,
        )
        for rival, rival_name in RIVALS.items()
    ),
)
