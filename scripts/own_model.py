"""Train a model of your own beside ours, and print their scores: python -m scripts.own_model DATA OUT [KEY=VALUE...]"""

import sys
from pathlib import Path

from torch import Tensor, nn

import ssm_hf


class MyModel(nn.Module):
    def __init__(self, config: ssm_hf.SSMConfig) -> None:
        super().__init__()
        self.lstm = nn.LSTM(config.input_size, 64, batch_first=True)
        self.head = nn.Linear(64, config.output_size)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.lstm(rows)[0])


def main(data: str, out: str, *assignments: str) -> None:
    settings = dict(text.split("=") for text in assignments)
    for name, architecture in (("mine", MyModel), ("ssm", None)):
        model = ssm_hf.train(data, Path(out, name), architecture=architecture, settings=settings)
        scores = ssm_hf.evaluate(model, data)
        ahead = ", ".join(f"{each['map']:.1%} at {each['seconds']:g} s" for each in scores["anticipation"])
        print(f"{name}: mAP {scores['detection']['map']:.1%} now, {ahead}")


if __name__ == "__main__":
    main(*sys.argv[1:])
