"""What a run starts from: another run's team, and the scales of random play."""

from contextlib import closing
from typing import Any

import torch

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.config.plan import Plan, SavedTeam
from marl_comm.baselines.models.loading import check_channel, copy_by_agent, load_network
from marl_comm.baselines.models.normalising import PowerSums
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.border import observation
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.core.teams import RandomTeam

_WORLDS, _STEPS = 32, 32  # of random play, at most
_LONGEST_HORIZON = 1_000_000  # steps; a run of this length has whole schedules after any start
_PRIMING_SEEDS = 2**65  # apart from those of training and of scores


def checkpoint_or_start(plan: Plan, folder: RunFolder, algorithm: Algorithm) -> Any:
    """The state to go on from. If there is none, this makes the algorithm ready to begin."""
    if not (saved := folder.load_checkpoint()):
        if plan.init:
            start_from(plan.init, plan.env.task, algorithm)
        prime_norms(plan, algorithm)
    return saved


def start_from(ref: SavedTeam, task: str, algorithm: Algorithm) -> None:
    """Take its actors and, where they mean the same here, its critic and its losses' weights.

    Exploration and a high learning rate undo what a team has learned, and a short run has no time
    to learn it again. So on the team's own task, such a run gets only the end of each schedule.
    """
    saved, learner = ref.plan, ref.state["learner"]
    if saved.env.task == task:
        trained = max(saved.config.steps, learner.get("horizon", 0))
        algorithm.horizon = min(trained, _LONGEST_HORIZON)
    before = load_start(ref, algorithm.net)
    own, theirs = algorithm.config.as_dict(), saved.config.as_dict()
    decisive = [name for name in own if "critic" in name] + ["update", "reward_scale"]
    alike = [*algorithm.config.parts["losses"]] == [*saved.config.parts["losses"]]
    learner = learner if alike and all(own[name] == theirs.get(name) for name in decisive) else {}
    if learner:
        # The actors come first among the flat weights.
        rest = learner["optimiser"]["weights"][_size(before) :]
        room = algorithm.optimiser.weights[_size(algorithm.net) :]
        if rest.shape == room.shape:
            room.copy_(rest)
            others = {n: b for n, b in learner["buffers"].items() if not n.startswith("0.")}
            shapes = {name: buffer.shape for name, buffer in algorithm.modules.named_buffers()}
            # One that is kept for each agent does not fit a team of another size.
            algorithm.load_buffers({n: b for n, b in others.items() if b.shape == shapes.get(n)})
        else:
            learner = {}
    algorithm.warm_start(learner)


def prime_norms(plan: Plan, algorithm: Algorithm) -> None:
    """Give each new norm a little random play, so that the first rollout is in scale too."""
    if not any(norm.is_new for norm, _ in algorithm.norms()):
        return
    team, sums = RandomTeam(plan.seed), []
    with closing(plan.env.worlds(min(plan.config.num_envs, _WORLDS))) as worlds:
        step = worlds.reset(_PRIMING_SEEDS + plan.seed)
        view = observation(step.spec, step.vector, step.image, step.mask, None).view
        shown = view, torch.from_numpy(step.active), torch.from_numpy(step.state)
        for _ in range(min(plan.config.rollout, _STEPS) * step.spec.channel.calls):
            sums.append(PowerSums.of(step.spec, *shown))
            worlds.step(*team.act(step))
    if (total := PowerSums.total(sums)) is not None:
        algorithm.update_norms(total, only_new=True)


def load_start(ref: SavedTeam, net: TeamNetwork) -> TeamNetwork:
    """Put the team's weights into `net`, or say why they do not fit. Returns its own networks."""
    saved = ref.plan
    try:
        check_channel(saved.env.channel, net.spec.channel)
        before = load_network(net.spec, saved.config, ref.state["weights"])
        copy_by_agent(before, net)
    except ValueError as error:
        raise ValueError(f"cannot start from {ref.name}: {error}") from None
    return before


def _size(net: TeamNetwork) -> int:
    return sum(parameter.numel() for parameter in net.parameters())
