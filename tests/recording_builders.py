"""Small simulated recordings, written as the files that labs' tools write."""

import csv
import gzip
import json
from fractions import Fraction

import numpy as np
import pandas as pd

from ssm_hf.processing.kinds import choose_processor
from ssm_hf.processing.options import FeatureOptions

KEYPOINTS = ("nose", "neck", "hip", "tail")


def walk(frames=300, animals=2, keypoints=4, seed=0, missing=0.2):
    """[frames, animals, keypoints, (x, y, likelihood)] of animals that wander, with a share of the points lost."""
    rng = np.random.default_rng(seed)
    heading = np.exp(1j * rng.normal(0, 0.2, (frames, animals)).cumsum(0))
    centre = rng.uniform(200, 400, animals) * (1 + 1j) + (heading * rng.uniform(0, 4, heading.shape)).cumsum(0)
    body = centre[..., None] + heading[..., None] * np.linspace(30, -30, keypoints)
    points = np.stack([body.real, body.imag, rng.uniform(0.5, 1, body.shape)], -1)
    points[..., :2] += rng.normal(0, 1, points[..., :2].shape)
    points[rng.random(body.shape) < missing] = np.nan
    return points.round(2)


def walk_in_3d(*arguments, **options):
    """As `walk`, with a height after the likelihood. The head is highest, and goes up and down."""
    points = walk(*arguments, **options)
    heights = np.linspace(20, 5, points.shape[2]) * (1.2 + 0.3 * np.sin(np.arange(len(points)) / 7))[:, None, None]
    return np.concatenate([points, (heights + 0 * points[..., 0]).round(2)[..., None]], -1)


def write_dlc(path, points, keypoints=None, delimiter=","):
    """A DeepLabCut CSV, gzipped if the name says so, with an `individuals` row if there are several animals."""
    frames, animals, count, _ = points.shape
    keypoints = keypoints or [KEYPOINTS[k] if k < len(KEYPOINTS) else f"point{k}" for k in range(count)]
    columns = [(f"animal{a}", part, c) for a in range(animals) for part in keypoints for c in ("x", "y", "likelihood")]
    rows = [["scorer", *["DLC_resnet50_cageJan1shuffle1_100"] * len(columns)]]
    levels = list(zip(("individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True))
    rows += [[level, *names] for level, names in levels[animals == 1 :]]
    rows += [[i, *("" if np.isnan(v) else v for v in points[i].ravel())] for i in range(frames)]
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def write_sleap(path, points, dims=None, keypoints=KEYPOINTS, **attributes):
    """A SLEAP analysis file of [frames, tracks, keypoints, 2 or 3], in SLEAP's order of axes unless `dims` is given."""
    import h5py

    with h5py.File(path, "w") as file:
        file["tracks"] = points[..., :2] if dims else points[..., :2].transpose(1, 3, 2, 0)
        file["node_names"] = [name.encode() for name in keypoints]
        file.attrs.update(attributes)
        if dims:
            file["tracks"].attrs["dims"] = json.dumps(dims)
    return path


def write_simba(path, points, names=KEYPOINTS, **more_columns):
    """A SimBA table of [frames, ..., 3] with a column for each value of each point, then features and labels."""
    table = pd.DataFrame(points.reshape(len(points), -1), columns=[f"{n}_{axis}" for n in names for axis in "xyp"])
    path.parent.mkdir(parents=True, exist_ok=True)
    table.assign(**more_columns).to_csv(path)
    return path


def moving_square(frames=60, width=96, height=64):
    """[frames, height, width, 3] of a textured square that goes right by a pixel a frame, and then starts again."""
    texture = np.random.default_rng(0).integers(60, 255, (6, 6, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    pictures = np.full((frames, height, width, 3), 20, np.uint8)
    for index, picture in enumerate(pictures):
        left = index % (width - 24)
        picture[8:32, left : left + 24] = texture
    return pictures


def write_video(
    path, pictures=None, fps=30, seconds=None, rotation=0, lossless=False, sound_seconds=0, options=None, mirrored=False
):
    """H.264 in the container that the suffix names. `seconds` gives each frame its own time."""
    import av

    pictures = moving_square() if pictures is None else pictures
    with av.open(str(path), "w", options=options) as container:
        codec, settings = ("libx264rgb", {"qp": "0"}) if lossless else ("libx264", {"bf": "2", "b_strategy": "0"})
        stream = container.add_stream(codec, rate=fps, options=settings | {"preset": "veryfast"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "rgb24" if lossless else "yuv420p"
        if seconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        sound = container.add_stream("aac", rate=8000, layout="mono") if sound_seconds else None
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts = index if seconds is None else round(seconds[index] * 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


def save_tiny_encoder(folder):
    """An untrained vision transformer that gives 16 values a picture."""
    import torch
    from transformers import ViTConfig, ViTImageProcessorPil, ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ViTModel(ViTConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(folder)
    ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def processor_for(paths, **options):
    return choose_processor(paths, FeatureOptions(**options))


def circling(frames, animals):
    """[frames, animals, (x, y)] of animals that go round an arena of 160 pixels, evenly apart."""
    angles = 0.15 * np.arange(frames)[:, None] + 2 * np.pi * np.arange(animals) / animals
    return 80 + 50 * np.stack([np.cos(angles), np.sin(angles)], -1)


def arena(centres, floor=200, fur=30, size=1):
    """[frames, 160, 160, 3] of small oval animals on a textured floor, with a camera's noise."""
    rng = np.random.default_rng(0)
    pictures = floor + rng.normal(0, 5, (160, 160)) + np.zeros((len(centres), 1, 1))
    rows, columns = np.mgrid[:160, :160] + 0.5
    for picture, own in zip(pictures, centres, strict=True):
        for x, y in own:
            picture[np.hypot((columns - x) / 8, (rows - y) / 4) < size] = fur
    return (pictures + rng.normal(0, 2, pictures.shape)).clip(0, 255).astype(np.uint8)[..., None].repeat(3, -1)
