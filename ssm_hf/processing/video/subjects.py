"""The feature group "subject": how the boxes move, and the shapes in them.

With several boxes a row holds each measure's least and greatest value, so that their order does not matter.
"""

import numpy as np

from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past, known_mean

# Over how many rows motion is measured.
_STEPS = (1, 3)
# In sides of a box a second. All speeds below this look alike.
_SLOW = 0.03
_CHANGING = 15  # A shape's first measures are its axis and its lengths, whose changes are kept too.


def subject_features(cut: RowFrames, past: Past) -> np.ndarray:
    assert cut.boxes is not None and cut.shapes is not None
    centres, sides, seconds = cut.boxes[..., :2] @ np.array([1, 1j]), cut.boxes[..., 2], cut.seconds[cut.lasts]
    shapes = past.hold("shapes", cut.shapes)
    axes = shapes[..., :2] @ np.array([1, 1j])
    apart = np.abs(centres[:, :, None] - centres[:, None]) / sides[..., None]
    nearest = np.fmin.reduce(np.where(apart > 0, apart, np.nan), -1)
    columns = [centres.real, centres.imag, np.log(sides), np.isnan(cut.shapes[..., 0]), np.exp(-nearest)]
    for steps in _STEPS:
        elapsed = (seconds - past.lag(f"box seconds {steps}", seconds, steps))[:, None]
        rate = 1 / np.where(elapsed > 0, elapsed, np.nan)
        velocities = (centres - past.lag(f"centres {steps}", centres, steps)) * (rate / sides)
        along = velocities * np.exp(-0.5j * np.angle(axes))
        before = past.lag(f"shapes {steps}", shapes, steps)
        turning = (axes * (before[..., :2] @ np.array([1, -1j]))).imag * rate
        columns += [np.log1p(np.abs(each) / _SLOW) for each in (velocities, along.real, along.imag, turning)]
        columns += [np.arcsinh(each / (10 * _SLOW)) for each in (np.abs(velocities.real), velocities.imag)]
    shapes[..., 1] = np.abs(shapes[..., 1])
    changes = (shapes - past.lag("last shapes", shapes))[..., :_CHANGING]
    # Animals differ in build, so a shape is also given beside this recording's usual one.
    unusual = shapes - past.mean("usual shape", known_mean(np.where(np.isnan(cut.shapes), np.nan, shapes), 1))[:, None]
    each = np.where(np.isnan(sides)[..., None], np.nan, np.dstack([*columns, shapes, changes, unusual]))
    count = (~np.isnan(sides)).sum(1, keepdims=True)
    return np.nan_to_num(np.hstack([count, np.fmin.reduce(each, 1), np.fmax.reduce(each, 1)]))
