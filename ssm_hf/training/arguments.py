"""What training takes beyond `transformers.TrainingArguments`."""

from dataclasses import dataclass

from transformers import TrainingArguments


@dataclass
class SSMTrainingArguments(TrainingArguments):
    """Noise is in standard deviations of each feature. docs/training.md has the values that each preset takes."""

    window_rows: int = 512
    warm_memory: bool = False
    class_balance: float = 0.0
    track_copies: int = 0
    guess_share: float = 0.0
    time_stretch: float = 0.0
    input_noise: float = 0.0
    input_offset: float = 0.0
    input_mix: float = 0.0
    average_decay: float = 0.0
    decoupled_weight_decay: bool = True
    long_tail_loss: bool = False
    patience: int = 3
    train_on_validation: bool = False
