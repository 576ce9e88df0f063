"""The one training loop: gather, learn, log, score and save. It knows no algorithm or task."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from marl_comm.baselines.algorithms import Algorithm
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.policy import Policy
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.runner.sources import Source
from marl_comm.baselines.runs.files import save_state
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import Row, write_csv, write_curves, write_events

ROWS = 100  # of the log, at most


@dataclass
class Status:
    """How far a run has come."""

    total: int
    steps: int = 0
    seconds: float = 0.0  # of training, over all its sittings
    began: float = field(default_factory=time.time)
    rows: list[Row] = field(default_factory=list)

    def passed(self, before: int, marks: int) -> bool:
        """Whether the steps since `before` have passed one of `marks` evenly spaced points."""
        return min(self.steps, self.total) * marks // self.total > before * marks // self.total


class Loop:
    """One run in one folder."""

    def __init__(self, plan: Plan, folder: RunFolder, algorithm: Algorithm, source: Source) -> None:
        self.plan, self.folder, self.algorithm, self.source = plan, folder, algorithm, source
        self.status = Status(plan.config.steps)
        self.policy = Policy(plan, algorithm.net, folder.path)
        self._metrics = MetricAccumulator()  # since the last row
        self._run_id = folder.run_id

    def run(self, checkpoint_seconds: float, report: Callable[[Status], None]) -> None:
        """Train to the end. Ctrl-C and SIGTERM save first, then raise `KeyboardInterrupt`."""
        status, saved = self.status, time.monotonic()
        with deferred_stop() as stop:
            report(status)
            while status.steps < status.total:
                start = time.monotonic()
                self._iterate()
                now = time.monotonic()
                status.seconds += now - start
                report(status)
                stopping = stop.is_set()  # read once: a signal may come at any moment
                # Save now if one more round like this one would overrun the interval.
                if stopping or 2 * now - start - saved >= checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
                if stopping:
                    raise KeyboardInterrupt(
                        f"stopped at step {status.steps:,} and saved in {self.folder.path}; "
                        "--resume goes on"
                    )
            self._save()
            columns = list(dict.fromkeys((self.algorithm.spec.headline, "return")))
            title = f"{self.plan.algo} on {self.plan.env.task}"
            write_curves(self.folder.curve, title, {"in training": status.rows}, columns)

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from the folder's checkpoint."""
        try:
            self.algorithm.load_state_dict(state["algorithm"])
            self.source.load_state_dict(state["source"])
            self.status, self._metrics = (
                Status(**state["status"]),
                MetricAccumulator(state["tally"]),
            )
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.folder.checkpoint} does not fit the run's task and networks ({error}); "
                "resume with the task's code as it was, and the versions in run.json"
            ) from error

    def _iterate(self) -> None:
        status, before = self.status, self.status.steps
        progress = before / status.total
        try:
            result = self.source.gather(progress)
            stats = self.algorithm.learn(result.digest, progress)
        except FloatingPointError as error:
            kept = (
                "its last good checkpoint" if self.folder.checkpoint.exists() else "no checkpoint"
            )
            raise FloatingPointError(
                f"training stopped at step {before:,}: {error}; {self.folder.path} holds {kept}. "
                "Lower lr or reward_scale, or look for NaN in the environment"
            ) from error
        status.steps += result.steps
        self._metrics.merge(result.metrics)
        self._metrics.add_each(stats)
        scores = self._evaluate() if status.passed(before, self.plan.config.evaluations) else {}
        if scores or status.passed(before, ROWS):
            row = {"steps": status.steps, "seconds": round(status.seconds, 3)}
            status.rows.append(row | self._metrics.means() | scores)
            self._metrics = MetricAccumulator()

    def _evaluate(self) -> Row:
        """From true starts, on episodes that training does not see."""
        scores: Row = {}
        for policy in self.policy.each_task():
            episodes = policy.score(self.plan.config.eval_episodes, seed=self.plan.seed + 2**63)
            suffix = f"/{policy.task}" if len(self.plan.env.tasks) > 1 else ""
            scores |= {f"eval_{name}{suffix}": float(v.mean()) for name, v in episodes.items()}
        return scores

    def _save(self) -> None:
        """The checkpoint first: every other file can be made again from it."""
        folder, status = self.folder, self.status
        state = {
            "algorithm": self.algorithm.state_dict(),
            "source": self.source.state_dict(),
            "status": vars(status),
            "tally": self._metrics.totals,
        }
        save_state(folder.checkpoint, "checkpoint", self._run_id, state)
        save_state(folder.policy, "policy", self._run_id, self.algorithm.net.state_dict())
        write_csv(folder.metrics, status.rows)
        write_events(folder.events, status.rows, status.began)
