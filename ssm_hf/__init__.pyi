# The public names. `__init__.py` reads this list, and imports each when it is first used.
from .comparing.compare import compare as compare
from .demo.app import serve_demo as serve_demo
from .demo.space import write_space as write_space
from .errors import InputError as InputError
from .exporting.export import export as export
from .inference.auto_processor import SSMProcessor as SSMProcessor
from .inference.detector import Detector as Detector
from .inference.result import Result as Result
from .label_page.serving import label as label
from .labelling.labeller import Labeller as Labeller
from .live.detector import LiveDetector as LiveDetector
from .live.stream import stream as stream
from .live.triggers import Trigger as Trigger
from .modeling import SSMConfig as SSMConfig
from .modeling import SSMModel as SSMModel
from .preparing.prepare import prepare as prepare
from .reports.check import check as check
from .shards.editing import add_labels as add_labels
from .shards.store import Shards as Shards
from .training.arguments import SSMTrainingArguments as SSMTrainingArguments
from .training.as_dataset import as_dataset as as_dataset
from .training.collator import SSMDataCollator as SSMDataCollator
from .training.fine_tuning import freeze as freeze
from .training.scoring import compute_metrics as compute_metrics
from .training.train import train as train
from .training.trainer import SSMTrainer as SSMTrainer
from .workflows.cross_validate import cross_validate as cross_validate
from .workflows.evaluate import evaluate as evaluate
from .workflows.explain import explain as explain
from .workflows.predict import predict as predict
from .workflows.publish import publish as publish
from .workflows.quickstart import quickstart as quickstart

__version__: str
