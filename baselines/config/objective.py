"""The metrics that say how well a run has learned."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from marl_comm.baselines.config.plan import Plan
from marl_comm.core.play.partners import seats_of
from marl_comm.core.play.sides import headlines_of, returns_of
from marl_comm.core.support.wording import entry


class Objective(NamedTuple):
    """Of the agents that learn. Each list has one metric, unless opposing teams both learn."""

    headlines: list[str]
    returns: list[str]
    sign: int  # -1 where a lower headline is better

    @property
    def contested(self) -> bool:
        """Whether one side's gain may be only the other's failure, so that no score ranks runs."""
        return len(self.headlines) > 1


def objective_of(plan: Plan, task: str | None = None) -> Objective:
    """On one of its tasks, by default the first."""
    env = plan.env.only(task or plan.env.tasks[0])
    spec, slots = env.spec(), learning_seats(plan, task)
    headlines = headlines_of(spec, env.make_task() if any(spec.teams) else None, slots)
    sign = -1 if headlines[0] in spec.lower_is_better else 1
    return Objective(headlines, returns_of(spec, slots), sign)


def followed_metrics(plan: Plan) -> list[str]:
    """Those to show as a run trains, where its log has them."""
    returns = objective_of(plan).returns if len(plan.env.tasks) == 1 else ["return"]
    return ["return", "success"] if returns == ["return"] else returns


def evaluated(plan: Plan, row: Mapping[str, float]) -> Iterator[tuple[float, int, float]]:
    """From a log's row with an evaluation: each task's headline, its sign, and the return.

    A metric that opposing learners would contest is 0, so that it decides nothing.
    """
    for task in plan.env.tasks:
        (headlines, returns, sign), suffix = objective_of(plan, task), f"/{task}"
        headline, episode_return = (
            row.get(f"eval_{name}" + suffix * (len(plan.env.tasks) > 1), math.nan)
            if not others
            else 0.0
            for name, *others in (headlines, returns)
        )
        yield headline, sign, episode_return


def check_can_be_ranked(plan: Plan) -> None:
    """Refuse to choose settings by a score that a weaker opponent would raise."""
    for task in plan.env.tasks:
        if objective_of(plan, task).contested:
            last = plan.env.only(task).spec().roles[learning_seats(plan, task)[-1]]
            raise ValueError(
                f"opposing teams of {task} learn together, so no score says which settings are "
                f"better; let one team learn, and make the others partners, as with "
                f"{entry('partner', last, 'RUN')}"
            )


def learning_seats(plan: Plan, task: str | None = None) -> list[int]:
    """The slots of the agents that are neither frozen nor partners."""
    spec = plan.env.only(task or plan.env.tasks[0]).spec()
    # The tasks of a mix have no partners, and each may lack the agents that are frozen.
    names = {*plan.config.freeze, *plan.partners} & {*spec.agents, *spec.roles}
    still = {slot for who in names for slot in seats_of(spec, who)}
    everyone = list(range(len(spec.agents)))
    return [slot for slot in everyone if slot not in still] or everyone
