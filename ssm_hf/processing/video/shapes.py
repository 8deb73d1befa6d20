"""The shape and shading of a subject, in its own frame and in the picture's. Left and right are alike."""

import numpy as np

from ssm_hf.errors import import_extra

cv2 = import_extra("cv2", "video")

_SLICES, _HARMONICS, _RAYS = 5, 6, 32
SHAPE_WIDTH = 35 + _SLICES + _HARMONICS


def measure_shape(contrast: np.ndarray, moved: np.ndarray, usual_area: float, picture_side: int) -> np.ndarray:
    """[SHAPE_WIDTH] It starts with the long axis: the cosine and sine of twice its angle, times its clearness.

    Args:
        contrast: How much each pixel of the subject differs from the scene, and 0 around it.
        moved: Which pixels there have changed since the last picture.
    """
    mask = contrast > 0
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero(mask)
    area, size, thickness = len(rows), np.sqrt(usual_area), depth[mask]
    # A tail or a limb is thin, and must not decide where the body lies.
    weights = np.minimum(thickness, thickness.max() / 2) ** 2
    weights /= weights.sum()
    points = columns + 1j * rows
    points = points - weights @ points
    radius = np.sqrt(weights @ np.abs(points) ** 2 + 0.1)
    axis = weights @ points**2 / radius**2
    # The end from which more sticks out comes first.
    turn = np.exp(-0.5j * np.angle(axis))
    turn *= 1 if ((points * turn).real ** 3).sum() > 0 else -1
    own = points * turn
    length, width = (np.sqrt(weights @ each**2 + 0.1) for each in (own.real, own.imag))

    # The outline's pixels are partly the scene's.
    core = np.where(thickness > min(2, thickness.max() / 2), weights, 0)
    level = np.average(contrast[mask], weights=core)
    shading = core / core.sum() * (contrast[mask] / level - 1)
    is_thin = thickness < thickness.max() / 4
    # Where it tapers, where it stands out more, and where its thin parts are.
    leanings = np.array([weights @ (points * np.abs(points) ** 2) / radius**2, 10 * shading @ points, 0]) / radius
    leanings[2] = points[is_thin].sum() / (radius * (1 + is_thin.sum()))

    slices = np.clip(own.real / length + _SLICES / 2, 0, _SLICES - 1).astype(int)
    rays = np.bincount((np.angle(own) / (2 * np.pi) % 1 * _RAYS).astype(int) % _RAYS, minlength=_RAYS)
    hull = cv2.contourArea(cv2.convexHull(np.stack([columns, rows], 1)[thickness < 1.5].astype(np.int32)))
    body = points[~is_thin]
    spans = np.ptp(own.real), np.ptp(own.imag), np.ptp(body.real), -body.imag.min(), body.imag.max()
    spreads = np.sqrt([weights @ points.real**2, weights @ points.imag**2])
    return np.concatenate(
        [
            [axis.real, axis.imag, np.abs(axis), np.log(np.sqrt(area) / picture_side)],
            np.log((1 + np.abs([np.sqrt(area), length, width, thickness.max(), *spans, *spreads])) / size),
            [np.log((1 + hull) / area), is_thin.mean(), np.log(0.02 + moved.sum() / area)],
            [np.abs(weights @ (own.real**2 * own.imag)) / (length**2 * width), np.log(0.002 + np.abs(shading).sum())],
            np.ravel([np.abs(leanings), np.abs(leanings.real), leanings.imag, (leanings * turn).real]),
            (leanings * np.roll(leanings, 1).conj()).real,
            np.bincount(slices, minlength=_SLICES) / area,
            np.abs(np.fft.rfft(rays)[1 : 1 + _HARMONICS]) / area,
        ]
    )
