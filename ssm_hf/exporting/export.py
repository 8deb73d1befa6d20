"""The live step as one ONNX file, with its state as inputs and outputs."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ssm_hf.bars import quiet_exporter
from ssm_hf.errors import InputError, import_extra
from ssm_hf.exporting.branching import either, make_branches
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.onnx_runtime import CONFIG_KEY, NEXT
from ssm_hf.inference.torch_runtime import live_model
from ssm_hf.modeling import SSMModel, SSMState
from ssm_hf.outputs import output_file, refuse_existing_file


class _Step(nn.Module):
    """`SSMModel.step` on plain tensors. It leaves out the state's parts that are empty."""

    def __init__(self, model: SSMModel) -> None:
        super().__init__()
        self.model = model
        self.parts = [name for name, part in model.initial_state(1)._asdict().items() if part.numel()]

    def forward(self, row: Tensor, *parts: Tensor) -> tuple[Tensor, ...]:
        state = self.model.initial_state(row.shape[0])._replace(**dict(zip(self.parts, parts, strict=True)))
        output: Any = self.model.step(row, state, refit=either)
        scores = map(self.model.probabilities, (output.detection_logits, output.anticipation_logits))
        return *scores, *(getattr(output.state, name) for name in self.parts)


def export(model: ModelSource, out: Path | str, *, revision: str | None = None, overwrite: bool = False) -> Path:
    """Write the live step for any number of streams, with the checkpoint's config in the file's metadata.

    Args:
        revision: The branch, tag or commit of a model on the Hub.
    """
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: an exported model's name must end in .onnx.")
    import_extra("onnxscript", "onnx")
    refuse_existing_file(out, overwrite)
    device = "cpu" if isinstance(model, str | Path) else None
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    loaded = copy.deepcopy(live_model(detector.model)).to("cpu", torch.float32)
    config = loaded.config.to_diff_dict() | {
        "id2label": loaded.config.id2label,
        "horizon_rows": loaded.config.horizon_rows,
    }
    with output_file(out, overwrite) as stage:
        program = _trace(_Step(loaded), loaded.initial_state(2), loaded.config.feature_size)
        program.model.metadata_props[CONFIG_KEY] = json.dumps(config)
        program.save(stage, external_data=False)
    return out


def _trace(step: _Step, state: SSMState, feature_size: int) -> torch.onnx.ONNXProgram:
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    from ssm_hf.exporting.joining import join_linear_layers

    parts = tuple(getattr(state, name) for name in step.parts)
    streams = {0: torch.export.Dim("streams")}
    with quiet_exporter():
        program = torch.onnx.export(
            step.eval(),
            (torch.zeros(2, feature_size), *parts),
            input_names=["row", *step.parts],
            output_names=["detection", "anticipation", *(NEXT + name for name in step.parts)],
            dynamic_shapes=(streams, (streams,) * len(parts)),
            verbose=False,
        )
    assert program is not None
    # The exporter notes a stack trace on each node, which would tell readers the paths of this computer.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    make_branches(program.model.graph)
    join_linear_layers(program.model.graph)
    RemoveUnusedNodesPass()(program.model)
    return program
