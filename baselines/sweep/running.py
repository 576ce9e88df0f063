"""`run_sweep`: a grid of runs, trained from Python."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.sweep.grid import Run, read_sweep
from marl_comm.baselines.sweep.local import train_here
from marl_comm.baselines.sweep.scheduler import More, RunProgress, unfinished
from marl_comm.baselines.training import check_device
from marl_comm.core.support.errors import require_extra, whole_number


def run_sweep(
    sweep: Path | str | Mapping[str, Any],
    out: Path | str | None = None,
    *,
    jobs: int | None = None,
    ray_address: str | None = None,
    device: str = RuntimeConfig.device,
    checkpoint_seconds: float = RuntimeConfig.checkpoint_seconds,
    report: Callable[[RunProgress], object] | None = None,
) -> list[Path]:
    """Train each run of a sweep file, or of a dict like one, and return their folders.

    Finished runs are skipped, and others resumed. If any fails, the rest are still trained, and
    then a `RuntimeError` names the failures. `report` gets each run's progress and end.
    """
    runtime = RuntimeConfig(device=device, checkpoint_seconds=checkpoint_seconds)
    runs, out = read_sweep(sweep), sweep_folder(sweep, out)
    failures = []
    if left := unfinished(runs, out):
        with closing(train_runs(left, out, runtime, jobs, ray_address)) as all_news:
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


def train_runs(
    runs: Sequence[Run],
    out: Path,
    runtime: RuntimeConfig,
    jobs: int | None,
    address: str | None,
    more: More | None = None,
) -> Generator[RunProgress, None, None]:
    """Here or, with an address, on that cluster."""
    if jobs is not None:
        whole_number("jobs", jobs, 1)
    if address is None:
        check_device(runtime.device)
        return train_here(runs, out, runtime, jobs, more)
    if runtime.device != "cpu":
        raise ValueError("a sweep on a cluster trains on its CPUs; drop --device")
    require_extra("ray", "a sweep on a cluster")
    from marl_comm.baselines.sweep.cluster import train_on_cluster

    return train_on_cluster(runs, out, runtime, jobs, address, more)
