"""A detector whose hindsight a test chooses."""

from dataclasses import replace

from ssm_hf.bouts import Bouts
from ssm_hf.inference.detector import Detector


class Hindsight(Detector):
    """Its live bouts are the model's. `spans` gives each recording's others, as (first row, row after, class id)."""

    def __init__(self, model, spans):
        super().__init__(model)
        self.spans = spans

    def detect(self, rows, name, *, live=False, **options):
        result = super().detect(rows, name, live=True, **options)
        return result if live else replace(result, detected=Bouts.from_spans(self.spans[name]))
