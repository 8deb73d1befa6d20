"""`export`, and `stream` and `LiveDetector`, on pose and on video."""

from functools import partial

from scripts.speed.bench import Input, call, command, scaled
from scripts.speed.jobs import model
from scripts.speed.jobs.shared import IMPORT_TORCH, IMPORTING, RAT
from scripts.speed.jobs.video import ENCODER, untrained
from scripts.speed.simulate import pose, video
from scripts.speed.table import Job, figure, peak, spread, whole

RATE = 10
TRACKS = Input("pose", pose.one_recording, 120) / "recordings/rat0.csv"
EXPORTED = command("export", RAT, "out.onnx").wrote("out.onnx")
STREAM = command("stream", RAT, TRACKS)
LOOP = call("closed_loop.delays", EXPORTED, scaled(180, least=5), cores=2)

MODEL = untrained(RATE)
SHORT, LONG = (
    command("stream", MODEL, Input("clip", video.clip, seconds) / "recordings/clip.mp4", "--realtime", cores=2)
    for seconds in (3, 30)
)
ARENA = Input("arena", partial(video.clip, scene=video.animals), 30) / "recordings/clip.mp4"
FOLLOWED = command("stream", untrained(15, follow=True), ARENA, "--realtime", cores=2)

JOBS = (
    Job(
        "`export` at THUMOS size",
        whole(model.EXPORT),
        "`torch.onnx.export` of both GRU rivals",
        whole(model.EXPORT_RIVALS),
    ),
    Job("`stream` on 2 minutes of pose, from a checkpoint", whole(STREAM), IMPORTING, whole(IMPORT_TORCH)),
    Job(
        "`stream` on the same, from an export",
        whole(command("stream", EXPORTED, TRACKS)),
        "From a checkpoint",
        whole(STREAM),
    ),
    Job(
        "A closed loop, from a pose frame to the serial line, by the clock",
        spread(LOOP),
        "That frame's CPU time",
        figure(LOOP, "frame_ms", "ms"),
    ),
    Job(
        "The closed loop's 99th percentile",
        figure(LOOP, "p99_ms", "ms", "of {steps} triggers"),
        "The same pipe and serial line with no model",
        figure(LOOP, "no_model_p99_ms", "ms", "median {no_model_median_ms}"),
    ),
    Job(
        "A row of live video in `LiveDetector` †",
        spread(call("forms.live_video", MODEL, scaled(40, least=5), video.FPS // RATE)),
        "The float32 encoder alone †",
        figure(ENCODER, "mean_ms", "ms"),
    ),
    Job(
        "`stream` on 30 seconds of video at 10 rows a second, on two cores",
        figure(LONG, "dropped_frames", "dropped", "median delay {median_delay_ms} ms, 99% {p99_delay_ms}"),
        "All its frames",
        figure(LONG, "frames", "frames"),
    ),
    Job(
        "The same with `--follow` on three animals, at 15 rows a second",
        figure(FOLLOWED, "dropped_frames", "dropped", "median delay {median_delay_ms} ms, 99% {p99_delay_ms}"),
        "All its frames",
        figure(FOLLOWED, "frames", "frames"),
    ),
    Job("`stream` on 30 seconds of video, memory", peak(LONG), "3 seconds", peak(SHORT)),
)
