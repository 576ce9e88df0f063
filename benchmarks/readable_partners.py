"""Trains and scores the TASK@partner teams that speak their script's words.

python benchmarks/readable_partners.py runs/readable [TASK...]    into TASK/team-SEED there

The words are taught: a loss has each speaker say what the script would, and no gradient comes from
the listener. The listeners learn by reward, on a channel with long outages, so that they wait for
a person who is slow to speak.
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import torch
from as_it_is import AsItIs
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.baselines import Policy, train
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.play.naming_words import agreement
from marl_comm.envs import make_task
from marl_comm.envs.geo.physics import LEFT, WIDTH
from marl_comm.envs.geo.sight import DIAMONDS_AT, SIGHTING_SIZE

OUTAGES = {"loss": 0.3, "burst": 15}
RECIPES: dict[str, dict[str, Any]] = {
    "signal": {"steps": 120_000},
    "geo_guide": {"steps": 2_000_000, "channel": OUTAGES, "gamma": 0.99},
    "geo_exchange": {"steps": 2_000_000, "channel": OUTAGES, "gamma": 0.99},
}
TAUGHT = {
    "message_head": "gumbel",
    "message_gradient": False,
    "losses": ["script_words"],
    "positive_signalling": False,
}
EPISODES, SEED, LATE_STEPS = 500, 12345, 12  # about two seconds


class ScriptWords(parts.AuxiliaryLoss):
    """The cross-entropy to the word that the script has for the speaker's view."""

    needs_messages = True

    @functools.cached_property
    def _params(self) -> Any:
        return make_task(self.spec.name).params

    def forward(self, output: parts.NetworkOutput, batch: parts.Batch) -> torch.Tensor:
        word, speaks = (self._object if "signal" in self.spec.name else self._place)(batch.obs)
        return (
            F.cross_entropy(output.message_logits.movedim(-1, 1), word, reduction="none") * speaks
        )

    def _object(self, obs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        seen = obs[..., self.spec.layout["object"]].unflatten(-1, (2, 3))
        return (seen.argmax(-1) * torch.tensor([1, 3])).sum(-1), seen.flatten(-2).any(-1)

    def _place(self, obs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each body sees at most one diamond, and all diamonds have the same places across."""
        known = self._params
        count, places = known["diamond_count"][0], torch.tensor(known["places"][0, 0, :, LEFT])
        sightings = obs[..., DIAMONDS_AT : DIAMONDS_AT + count * SIGHTING_SIZE]
        seen, x = sightings.unflatten(-1, (count, -1)).sum(-2)[..., :2].unbind(-1)
        distance = ((x[..., None] + 1) * WIDTH / 2 - places[: self.spec.channel.symbols]).abs()
        return distance.argmin(-1), seen


parts.register_loss("script_words", ScriptWords)


def train_team(task: str, home: Path, seed: int) -> Policy:
    own, recipe = make_task(task).channel, dict(RECIPES[task])
    shared = {"seed": seed, "resume": True, "evaluations": 0}
    channel = own.replace(**recipe.pop("channel", {}))
    taught = train(task, out=home / f"taught-{seed}", channel=channel, **TAUGHT | recipe | shared)
    # The same networks on the task's own channel, in a run that needs no code of this file.
    unchanged = {"init": taught, "channel": own, "losses": [], "callbacks": [AsItIs()]}
    return train(task, out=home / f"team-{seed}", **unchanged | shared)


def success(policy: Policy, scripted: str | None, late: int = 0) -> float:
    """With the script in one seat. For the first `late` steps, no message arrives."""
    worlds = policy.make_worlds(EPISODES, autoreset=False)
    team = policy.team(worlds, seed=SEED, partner={scripted: "scripted"} if scripted else None)
    worlds.link.muted, steps = late > 0, iter(range(1, 10**6))

    def unmute() -> None:
        worlds.link.muted = next(steps) < late

    return float(play_episodes(worlds, team, EPISODES, SEED, unmute)["success"].mean())


def score(policy: Policy) -> None:
    worlds = policy.make_worlds(EPISODES, autoreset=False)
    same = agreement(worlds, policy.team(worlds, seed=SEED), SEED)
    print(f"{policy.task}: the script's word {same:.3f}, beside itself {success(policy, None):.3f}")
    for agent in worlds.spec.agents:
        print(f"  beside a scripted {agent} {success(policy, agent):.3f}")
    if "geo" in policy.task:
        print(f"  beside itself, with late words {success(policy, None, LATE_STEPS):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(RECIPES), metavar="TASK")
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    for name in args.tasks:
        score(train_team(name, args.out / name, args.seed))
