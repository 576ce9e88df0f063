"""`run_sweep`: a grid of runs, trained from Python."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.machine import check_device
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.baselines.sweep.grid import Run, read_sweep
from marl_comm.baselines.sweep.local import train_here
from marl_comm.baselines.sweep.scheduler import Mishap, More, RunProgress, note_accepted, unfinished
from marl_comm.core.support.errors import require_extra, whole_number
from marl_comm.core.support.wording import keyword

_TRIES = 3  # of trainers that die on one run of a search


def run_sweep(
    sweep: Path | str | Mapping[str, Any],
    out: Path | str | None = None,
    *,
    jobs: int | None = None,
    ray_address: str | None = None,
    device: str = RuntimeConfig.device,
    checkpoint_seconds: float = RuntimeConfig.checkpoint_seconds,
    accept_code_change: bool = False,
    report: Callable[[RunProgress], object] | None = None,
) -> list[Path]:
    """Train each run of a sweep file, or of a dict like one, and return their folders.

    Finished runs are skipped, and others resumed. If any fails, the rest are still trained, and
    then a `RuntimeError` names the failures. `report` gets each run's progress and end. Runs of
    other code than yours is now are refused, unless you `accept_code_change`.
    """
    runtime = RuntimeConfig(device=device, checkpoint_seconds=checkpoint_seconds)
    check_trainers(runtime, jobs, ray_address, report)
    code = UserCode(accept_code_change)
    runs, out = read_sweep(sweep), sweep_folder(sweep, out)
    left, failures = unfinished(runs, out, code), []
    note_accepted(runs, out, code)
    if left:
        with closing(train_runs(left, out, runtime, jobs, ray_address, code=code)) as all_news:
            for news in all_news:
                failures += [f"{news.name}: {news.error}"] if news.error else []
                if report:
                    report(news)
    if failures:
        raise RuntimeError("\n".join([f"{len(failures)} of {len(runs)} runs failed", *failures]))
    return [out / run.name for run in runs]


def sweep_folder(sweep: Path | str | Mapping[str, Any], out: Path | str | None) -> Path:
    """`out`, or runs/ and the file's name."""
    name = "sweep" if isinstance(sweep, Mapping) else Path(sweep).stem
    return Path(out).expanduser() if out else Path("runs", name)


def check_trainers(
    runtime: RuntimeConfig, jobs: int | None, address: str | None, report: object = None
) -> None:
    """Refuse what `train_runs` could not train with, before anything is written."""
    if jobs is not None:
        whole_number("jobs", jobs, 1)
    if report is not None and not callable(report):
        raise TypeError(f"report must be a function, not {report!r}")
    if address is None:
        check_device(runtime.device)
        return
    if runtime.device != "cpu":
        raise ValueError(f"a sweep on a cluster trains on its CPUs; drop {keyword('device')}")
    require_extra("ray", "a sweep on a cluster")
    from marl_comm.baselines.distributed.session import check_address

    check_address(address)


def train_runs(
    runs: Sequence[Run],
    out: Path,
    runtime: RuntimeConfig,
    jobs: int | None,
    address: str | None,
    more: More | None = None,
    code: UserCode | None = None,
    tries: int = 1,
) -> Generator[RunProgress, None, None]:
    """Here or, with an address, on that cluster. `tries` trainers may die here on one run."""
    check_trainers(runtime, jobs, address)
    code = code or UserCode()
    for run in runs:
        code.of(run.plan)  # now, as the trainers get it, and not as each run begins
    if address is None:
        return train_here(runs, out, runtime, jobs, more, code, tries)
    from marl_comm.baselines.sweep.cluster import train_on_cluster

    return train_on_cluster(runs, out, runtime, jobs, address, more, code)


def train_for_scores(
    runs: Sequence[Run], out: Path, *arguments: Any, **keywords: Any
) -> Generator[RunProgress, None, None]:
    """`train_runs`, where a run that fails counts against its settings. So a mishap stops all."""
    keywords["tries"] = _TRIES
    with closing(train_runs(runs, out, *arguments, **keywords)) as all_news:
        for news in all_news:
            if isinstance(news.error, Mishap):
                raise OSError(
                    f"{out / news.name} could not go on: {news.error}. Nothing is lost; once that "
                    "is mended, the same command goes on"
                )
            yield news
