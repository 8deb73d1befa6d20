"""The lines of the table, by subject."""

from scripts.speed.jobs import comparing, features, labelling, live, model, pose, sensors, start, training, video

SUBJECTS = {
    "Start-up": start.JOBS,
    "Video": video.JOBS,
    "Pose": pose.JOBS,
    "Sensors": sensors.JOBS,
    "Ready-made features": features.JOBS,
    "Training": training.JOBS,
    "Labelling": labelling.JOBS,
    "Comparing conditions": comparing.JOBS,
    "Live": live.JOBS,
    "The model at THUMOS size †": model.JOBS,
}
