"""Refusing to begin a run that would be of another experiment than was asked for."""

from marl_comm.baselines.config.plan import Plan
from marl_comm.core.play.partners import by_seat, check_scripts
from marl_comm.core.support.omissions import refusing_omissions


def check_as_asked(plan: Plan) -> None:
    """No level is left out, and no script is struck mute. Stored runs are not held to this."""
    for env in map(plan.env.only, plan.env.tasks):
        with refusing_omissions():
            task = env.make_task()
        if plan.partners:
            check_scripts(by_seat(env.spec(), plan.partners), env.spec(), task)
