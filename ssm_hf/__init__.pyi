# The public names. `__init__.py` reads this list, and imports each when it is first used.
from .demo.app import serve_demo as serve_demo
from .demo.space import write_space as write_space
from .errors import InputError as InputError
from .hub.publish import publish as publish
from .inference.detector import Detector as Detector
from .inference.result import Result as Result
from .live.detector import LiveDetector as LiveDetector
from .live.export import export as export
from .live.stream import stream as stream
from .live.triggers import Trigger as Trigger
from .modeling import SSMConfig as SSMConfig
from .modeling import SSMModel as SSMModel
from .preparing.prepare import prepare as prepare
from .reports.check import check as check
from .shards.store import Shards as Shards
from .training.train import train as train
from .workflows.evaluate import evaluate as evaluate
from .workflows.explain import explain as explain
from .workflows.predict import predict as predict
from .workflows.quickstart import quickstart as quickstart

__version__: str
