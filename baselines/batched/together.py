"""Training runs in batches: which may share one, the loop, and what is done where they cannot."""

import gc
from collections.abc import Sequence
from contextlib import closing

import torch

from marl_comm.baselines.batched import card
from marl_comm.baselines.batched.batch import ChangingShapesError, RunBatch
from marl_comm.baselines.batched.iteration import UntraceableError
from marl_comm.baselines.batched.lockstep import Errors, Lockstep
from marl_comm.baselines.batched.member import Member, rehearse
from marl_comm.baselines.batched.processes import Helpers, notices
from marl_comm.baselines.config.environment import OneTask
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.kernels.plain import kernels_off
from marl_comm.baselines.runner.callbacks import Callback
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.core.support.errors import is_out_of_memory


class UnbatchedError(Exception):
    """A run has not been trained in a batch, for this reason, and can still be trained alone."""


def shapes_of(plan: Plan, *, exactly: bool = False) -> str:
    """What the runs of a batch share: all but the seed and, unless `exactly`, the real numbers.

    A setting of 0 often turns something off, so it is a shape.
    """
    values = plan.flat() | {"seed": None}
    shown = [(n, bool(x) if isinstance(x, float) and not exactly else x) for n, x in values.items()]
    return repr(shown)


def obstacle(plan: Plan) -> str | None:
    """Why a run can be in no batch, as far as its plan tells."""
    if not isinstance(plan.env, OneTask):
        return "a mix of tasks, or an outside environment, is played on the host"
    if plan.env.spec().image_shape:
        return "its pixels are drawn on the host"
    return "its partners play on the host" if plan.partners else None


def train_on_card(folder: RunFolder, runtime: RuntimeConfig, callbacks: Sequence[Callback]) -> bool:
    """Train one run with its whole iteration on the GPU; or say why not, and return False."""
    error: Exception | None = UnbatchedError("it has workers")
    own = 0 if folder.plan().config.parts["update"].asynchronous else 1  # this process, as a worker
    if runtime.workers <= own:
        error = train_together([folder], runtime, callbacks).get(folder.path)
    if isinstance(error, UnbatchedError):
        slower = "Only the networks are on %s, which is slower, since %s."
        notices.warning(slower, runtime.device, error)
    elif error:
        raise error
    return not error


def train_together(
    folders: Sequence[RunFolder],
    runtime: RuntimeConfig,
    callbacks: Sequence[Callback] = (),
    helpers: Helpers | None = None,
) -> Errors:
    """Train runs that are begun, locked and of the same shapes. Gives the error of each that fails.

    A batch that does not fit in memory is halved. One whose settings cannot be traced as inputs is
    split by them.
    """
    plans = {folder.path: folder.plan() for folder in folders}
    waiting, errors = [list(folders)], Errors()
    while waiting:
        group, device = waiting.pop(0), torch.device(runtime.device)
        try:
            with kernels_off():
                runs = [(folder, plans[folder.path]) for folder in group]
                errors |= _train(runs, runtime, callbacks, helpers or Helpers())
            continue
        except UnbatchedError as error:
            reason, is_large = str(error), is_out_of_memory(error)
        finally:
            gc.collect()
            card.release(device)
        alike: dict[str, list[RunFolder]] = {}
        for folder in group:
            alike.setdefault(shapes_of(plans[folder.path], exactly=True), []).append(folder)
        if is_large and group[1:]:
            notices.info("%d runs do not fit in the memory of %s at once.", len(group), device)
            waiting[:0] = group[: len(group) // 2], group[len(group) // 2 :]
            continue
        if len(alike) > 1:
            notices.warning("Runs that differ in a setting train apart, since %s.", reason)
            waiting += [same for same in alike.values() if same[1:]]
            group = [same[0] for same in alike.values() if not same[1:]]
        errors |= {folder.path: UnbatchedError(reason) for folder in group}
    return errors


def _train(
    runs: Sequence[tuple[RunFolder, Plan]],
    runtime: RuntimeConfig,
    callbacks: Sequence[Callback],
    helpers: Helpers,
) -> Errors:
    if reason := obstacle(runs[0][1]):
        raise UnbatchedError(reason)
    helpers.warm_up(rehearse, runs[0][0].path)
    errors, members = Errors(), list[Member]()
    for folder, plan in runs:
        try:
            (member := Member(folder, plan, helpers)).open()
            members.append(member)
        except Exception as error:  # a user's part may raise anything
            errors[folder.path] = error
    if not members:
        return errors
    with closing(_batch(members, runtime)) as batch:
        count = f"{len(members)} runs train as one batch" if members[1:] else "The run trains"
        how = ", worlds included, as a CUDA graph" * (runtime.device != "cpu")
        notices.info("%s on %s%s.", count, runtime.device, how)
        lockstep = Lockstep(members, batch, callbacks, helpers)
        return errors | lockstep.run(runtime.checkpoint_seconds)


def _batch(members: Sequence[Member], runtime: RuntimeConfig) -> RunBatch:
    """Where a run's first iteration is unlike the rest, each run takes it by itself."""
    try:
        try:
            return RunBatch(members, runtime.device, runtime.compile)
        except ChangingShapesError:
            for member in members:
                config = member.plan.config
                if member.status.steps + config.rollout * config.num_envs >= config.steps:
                    raise
                with member.own_torch_rng():
                    member.record(member.source.iterate(member.progress()))
                member.settle()
            return RunBatch(members, runtime.device, runtime.compile)
    except Exception as error:  # whatever it is, a run may still train as it would alone
        raise UnbatchedError(_reason(error)) from error


def _reason(error: Exception) -> str:
    if is_out_of_memory(error):
        return "it runs out of memory"
    first = str(error).strip().partition("\n")[0].rstrip(".")
    is_ours = isinstance(error, UntraceableError | ValueError)
    return first if is_ours else f"{type(error).__name__}: {first}"
