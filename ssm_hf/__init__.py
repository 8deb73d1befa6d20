"""Online action detection and anticipation with the State-Specific Model.

Importing this package is enough for `AutoModel`, `AutoProcessor` and `transformers.pipeline` to know the model.
Nothing heavy is loaded until it is used, which keeps the command line quick.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

import lazy_loader
from wrapt import register_post_import_hook

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# In a clone without links, as on Windows, ssm_hf/modeling is a text file, and the package lies beside this one.
if Path(__file__).with_name("modeling").is_file():
    __path__.append(str(Path(__file__).parents[1]))


def _register_pipeline(pipelines: Any) -> None:
    from transformers import AutoModel

    # Not `register_pipeline`, which needs the class now and makes every checkpoint that it saves ask for trust.
    task = {"impl": "ssm_hf.inference.pipeline.OnlineActionPipeline", "pt": (AutoModel,), "type": "video"}
    pipelines.PIPELINE_REGISTRY.supported_tasks["online-action-detection"] = task


def _register_processor(processing_auto: Any) -> None:
    from ssm_hf.inference.auto_processor import SSMProcessor
    from ssm_hf.modeling.configuration_ssm import SSMConfig

    processing_auto.AutoProcessor.register(SSMConfig, SSMProcessor)


# The module registers itself with transformers, whichever of the two packages is imported first.
register_post_import_hook(lambda _: import_module("ssm_hf.modeling"), "transformers")
register_post_import_hook(_register_pipeline, "transformers.pipelines")
register_post_import_hook(_register_processor, "transformers.models.auto.processing_auto")
