"""The State-Specific Model. These files travel with every checkpoint, so they import only torch and transformers."""

from transformers import AutoConfig, AutoModel

from .base import SSMPreTrainedModel
from .configuration_ssm import SSMConfig
from .modeling_ssm import SSMModel, build_model
from .outputs import SSMOutput
from .state import SSMState
from .streaming import SSMStream

AutoConfig.register(SSMConfig.model_type, SSMConfig)
AutoModel.register(SSMConfig, SSMModel)
SSMConfig.register_for_auto_class()
SSMModel.register_for_auto_class("AutoModel")

__all__ = ["SSMConfig", "SSMModel", "SSMOutput", "SSMPreTrainedModel", "SSMState", "SSMStream", "build_model"]
