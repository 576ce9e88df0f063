"""`export_team`: from a saved team to a folder of ONNX files."""

import copy
import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from marl_comm.baselines.export.description import describe
from marl_comm.baselines.export.graph import MoveGraph
from marl_comm.baselines.policy import Policy, load_policy
from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.files import MARK, check_output, write_all

DESCRIPTION = "team.json"
_EXAMPLE_BATCH = 3  # torch would take a size of 0 or 1 to be fixed


def export_team(team: Policy | Path | str, out: Path | str, *, trust: Any = None) -> list[Path]:
    """Write an ONNX file for each of a team's networks, and `team.json`. Returns their paths.

    Args:
        team: A `Policy`, or a name that `load_policy` takes.
        out: A folder. Only an earlier export's files in it are replaced.
        trust: As for `load_policy`.
    """
    require_extra("export", "exporting")
    policy = team if isinstance(team, Policy) else load_policy(team, trust=trust)
    out = Path(out).expanduser()
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; name a folder for the export")
    net = copy.deepcopy(policy.net).cpu().eval().requires_grad_(False)
    spec, graphs, files = net.spec, dict[str, MoveGraph](), dict[int, str]()
    for members in net.groups:
        if trained := [n for n in members if spec.agents[n] not in policy.plan.partners]:
            name = spec.roles[trained[0]] if len(trained) > 1 else spec.agents[trained[0]]
            file = _file_name(name, taken=[*graphs])
            graphs[file] = MoveGraph(net, trained[0])
            files |= dict.fromkeys(trained, file)
    for file in (*graphs, DESCRIPTION):
        check_output(out / file)
    if policy.net.planner():
        warnings.warn(
            "this team searches as it plays; an export has only its networks", stacklevel=2
        )
    description = describe(policy, graphs, files)
    data = {out / file: _as_onnx(graph) for file, graph in graphs.items()}
    return write_all(data | {out / DESCRIPTION: json.dumps(description, indent=2).encode() + b"\n"})


def _file_name(name: str, taken: list[str]) -> str:
    """Safe on any system, also one that does not tell upper case from lower."""
    stem = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:60].strip("_") or "agent"
    return f"{stem}.{len(taken)}.onnx" if f"{stem}.onnx" in taken else f"{stem}.onnx"


def _as_onnx(graph: MoveGraph) -> bytes:
    import onnxruntime

    example = graph.example(_EXAMPLE_BATCH)
    try:
        with _quietly():
            program = torch.onnx.export(
                graph.eval(),
                example,
                input_names=list(graph.ports),
                output_names=graph.outputs,
                dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in example),),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"torch cannot write this team's network as ONNX ({cause}); in a part of your own, "
            "use only torch's operations, and no branch on a tensor's values or batch size"
        ) from error
    assert program is not None
    model = program.model_proto
    model.doc_string = MARK
    for node in model.graph.node:  # these hold tracebacks, with the paths of this machine
        del node.metadata_props[:]
    data = model.SerializeToString()
    try:
        session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
        session.run(
            None, {name: x[:1].numpy() for name, x in zip(graph.ports, example, strict=True)}
        )
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(f"onnxruntime cannot run this team's network: {error}") from error
    return data


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter tells of optional packages and of its own future, which no user can act on."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
