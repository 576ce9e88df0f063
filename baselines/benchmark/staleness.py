"""Noticing that today's code would no longer give a stored result, without training it again."""

import hashlib
import json
import tempfile
from dataclasses import replace

import numpy as np
import torch

from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.results import Fingerprint, MethodResult, TaskResult
from marl_comm.baselines.benchmark.search import own_space
from marl_comm.baselines.benchmark.setups import suite_setup
from marl_comm.baselines.benchmark.suite import Suite
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runner.callbacks import Status, as_callback
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.runs.identity import identify
from marl_comm.baselines.training import train_request

_UPDATES, _DIRECTIONS = 2, 8
_TOLERANCE = 0.1  # of the first steps' length; another kind of processor rounds differently


def entry_digest(suite: Suite, result: MethodResult, task: str) -> str:
    """Of what the method would be given today: its run before tuning, and any search."""
    setup = suite_setup(suite, result.track, result.budget, task)
    _, plan = setup.untuned_run(Method.parse(result.name))
    space = own_space(plan, setup) if setup.trials else {}
    given = identify(plan).digest(), suite.episodes, space, setup.trials * bool(space)
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:8]


def settings_digest(result: TaskResult) -> str:
    """Of every value of the run, those that its config leaves to the defaults too."""
    return identify(new_plan(result.request(0))).digest()


def first_steps(result: TaskResult) -> list[float]:
    """How the first updates move the actors' weights, along a few fixed directions."""
    request = result.request(0)
    config, weights = new_plan(request).config, list[np.ndarray]()
    played = _UPDATES * config.num_envs * config.rollout + getattr(config, "warmup", 0)

    def note(status: Status) -> None:
        flat = torch.nn.utils.parameters_to_vector(status.policy.net.parameters())
        weights.append(flat.numpy(force=True))

    with tempfile.TemporaryDirectory() as out:
        brief = replace(request, settings={**request.settings, "steps": played})
        train_request(brief, out, RuntimeConfig(), [as_callback(note, "on_start", "on_end")])
    moved = weights[-1] - weights[0]
    directions = np.random.RandomState(0).standard_normal((_DIRECTIONS, len(moved)))
    return [float(f"{length:.4g}") for length in directions @ moved]


def fingerprint(suite: Suite, result: MethodResult, task: str) -> Fingerprint:
    """What is stored beside a result."""
    own = result.tasks[task]
    return Fingerprint(entry_digest(suite, result, task), settings_digest(own), first_steps(own))


def why_stale(suite: Suite, result: MethodResult, task: str, train: bool = True) -> str | None:
    """What has changed since it was stored, if anything. Without `train`, only in its settings."""
    own = result.tasks[task]
    if not own.fingerprint:
        return "nothing shows which code it is of"
    try:
        settings, entry = settings_digest(own), entry_digest(suite, result, task)
    except (TypeError, ValueError):
        return "its settings are now refused"
    if settings != own.fingerprint.settings:
        return "a default of its settings has changed"
    if entry != own.fingerprint.entry:
        return "the suite, an adapted default or a search range has changed"
    then = np.array(own.fingerprint.first_steps)
    if train and np.linalg.norm(first_steps(own) - then) > _TOLERANCE * np.linalg.norm(then):
        return "its first updates now move the weights another way"
    return None


def is_current(suite: Suite, result: MethodResult) -> bool:
    """By its settings on every task, and by its first updates on one, since those take seconds."""
    *others, last = result.tasks
    return not any(why_stale(suite, result, task, train=task == last) for task in (*others, last))
