"""A request's plan, with the saved teams that it names found, and tried for fit."""

import logging
from dataclasses import replace
from typing import Any

import torch

from marl_comm.baselines.config.draft import ADAPTED, BASELINE, PRESET, START, USERS
from marl_comm.baselines.config.explain import taken_over
from marl_comm.baselines.config.plan import Plan, SavedTeam, check_agrees, make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.leaks.finding import check_no_leak
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.policy import check_trust, find_partners, find_team, partners_network
from marl_comm.baselines.provenance.changes import UserCode, check_registration, registration
from marl_comm.baselines.runner.warm_start import load_start
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.identity import differences, identify
from marl_comm.baselines.runs.migrations import was_usual
from marl_comm.baselines.runs.naming import as_label
from marl_comm.core.play.bystanders import on_channel, stands_by
from marl_comm.core.play.partners import by_seat
from marl_comm.core.play.smoke_test import smoke_test_task
from marl_comm.core.support.settings import validated
from marl_comm.core.support.wording import keyword

_log = logging.getLogger("marl_comm")


def new_plan(request: Request) -> Plan:
    """The plan of a run that is yet to begin. Writes nothing."""
    if request.init is not None:
        start = find_team(request.init, with_learner=True)
        if request.task is None:
            check_trust(start.plan.env, None, "name it as the task")
        request = replace(request, init=start)
    plan = make_plan(request, find_partners)
    spec = plan.env.spec()
    for partner in {partner for pool in plan.partners.values() for partner in pool}:
        if isinstance(partner, SavedTeam):
            apart = stands_by(spec, by_seat(spec, plan.partners), partner)
            its_spec = on_channel(spec, apart, plan.env.make_task()) if apart else spec
            partners_network(partner, its_spec)
        elif partner in ("scripted", "silent") and not hasattr(plan.env.make_task(), "script"):
            raise ValueError(f"{spec.name} has no script to be a partner; use a run, or random")
    if plan.init:
        with torch.random.fork_rng(devices=[]):
            load_start(plan.init, TeamNetwork(spec, plan.config))
    check_no_leaks(plan)
    return plan


def check_no_leaks(plan: Plan) -> None:
    """Refuse a run whose agents, or trained partners, share more than their messages."""
    for config in (plan.config, *(team.plan.config for team in plan.trained_partners())):
        check_no_leak(plan.env, config)


def tell_of_start(plan: Plan) -> None:
    """Say what a start brings to the experiment, which the command line does not show."""
    if plan.init and (values := taken_over(plan)):
        _log.info("The experiment has %s, as %s had", ", ".join(values), plan.init.name)


def stored_plan(request: Request, folder: RunFolder, may_extend: bool = False) -> Plan:
    """The plan of the run in a folder, unless the request contradicts it.

    With `may_extend`, a request for more steps than a finished run had has it train on.
    """
    plan = folder.plan()
    check_trust(plan.env, request.task, "name it as the task")
    request = replace(request, options=folder.upgraded(request.options))
    if request.init is not None:
        request = replace(request, init=find_team(request.init))
    steps = plan.config.steps
    asked = validated(Config, "steps", request.settings.get("steps", steps))
    if may_extend and isinstance(asked, int) and asked > steps and folder.finished:
        if not folder.checkpoint.exists():
            raise ValueError(
                f"{folder.path} has no checkpoint, so it cannot train on; begin a new run from "
                f"its team, with {keyword('init', folder.path)}"
            )
        plan = replace(plan, config=plan.config.extended(asked))
    elif may_extend and has_passed(folder, plan, asked):  # the command of an earlier stage
        request = replace(request, settings={**request.settings, "steps": steps})
    check_agrees(request, plan, folder.path, find_partners)
    if request.algo is not None:
        check_registration(folder.registered, plan, f"the run in {folder.path}")
    check_no_leaks(plan)
    return plan


def check_same_run(request: Request, plan: Plan, folder: RunFolder) -> None:
    """Refuse a folder that holds another run than `plan`, which is that of `request`.

    A sweep spells each run out in full, so a value that it no longer gives counts as changed.
    Only what a release has retuned may differ: such a run goes on under its own values.
    """
    stored = stored_plan(request, folder)
    for name, (had, now) in differences(identify(stored), identify(plan)).items():
        if not _is_retuned(name, stored, plan):
            raise ValueError(
                f"the run in {folder.path} has {name} = {as_label(had)}, and would now have "
                f"{as_label(now)}; give it that value again, move the run away, or use another "
                "folder"
            )


def _is_retuned(name: str, stored: Plan, plan: Plan) -> bool:
    then, now = stored.sources.get(name, ""), plan.sources.get(name, "")
    if now in USERS or then in USERS or stored.preset != plan.preset:
        return False
    if now == BASELINE and name in (registration(plan) or ()):
        return False
    if now == START and name.startswith("partner."):  # earlier releases left a start's behind
        return False
    if not stored.sources:
        return was_usual(name, stored)
    return any(x.startswith((PRESET, ADAPTED)) for x in (then, now)) or name not in stored.flat()


def has_passed(folder: RunFolder, plan: Plan, steps: Any) -> bool:
    """Whether the run finished at these steps, kept that team, and has trained on since."""
    return steps in plan.config.extended_from and folder.snapshot(int(steps)).exists()


def check_code(folder: RunFolder, plan: Plan, code: UserCode) -> list[str]:
    """Refuse a run of other code than the user has now; or give what changed, if it is accepted."""
    return code.check(folder.code, plan, f"the run in {folder.path}")


def accept_code(folder: RunFolder, plan: Plan, code: UserCode) -> None:
    """`check_code`, and record an accepted change in the folder, which the caller has locked."""
    if changed := check_code(folder, plan, code):
        folder.note_code_change(changed, code.of(plan))


def smoke_test_tasks(plan: Plan) -> None:
    """Play each task of the user's for a moment, to report its mistakes before any training."""
    for env in map(plan.env.only, plan.env.tasks):
        if task := env.make_task():
            smoke_test_task(task, env.task, env.channel)
