"""The lines of the table, by subject."""

from scripts.speed.jobs import model, training

SUBJECTS = {
    "The model's steps": model.JOBS,
    "Training": training.JOBS,
}
