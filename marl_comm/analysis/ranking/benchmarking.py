"""`benchmark`: train one method on the suite, and write where it stands."""

import json
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from marl_comm.analysis.compare.verdict_report import DATA, PAGE
from marl_comm.analysis.output.blocks import as_files, html_body, html_page
from marl_comm.analysis.output.charts import LATEX, Style, check_formats
from marl_comm.analysis.output.paths import file_stem, output_folder
from marl_comm.analysis.ranking.board import Board
from marl_comm.analysis.ranking.earlier import EarlierReports
from marl_comm.analysis.ranking.sections import about, findings, sections, stale_notice
from marl_comm.baselines.benchmark.methods import method_name
from marl_comm.baselines.benchmark.results import FORMAT, stored_results
from marl_comm.baselines.benchmark.running import BenchmarkProgress, SuiteCampaign
from marl_comm.baselines.benchmark.staleness import is_current
from marl_comm.baselines.benchmark.suite import Suite, load_suite
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.baselines.sweep.running import TrainerPool, reporter
from marl_comm.core.support.files import check_output, write_all

PAPER = "paper"
_TITLE = "The marl-comm benchmark"

_log = logging.getLogger("marl_comm")


def benchmark(
    algo: str,
    *,
    track: str | None = None,
    quick: bool = False,
    out: Path | str | None = None,
    update: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    device: str = RuntimeConfig.device,
    batch_runs: int | None = None,
    compile: bool = False,
    wandb: str | None = None,
    ray_address: str | None = None,
    accept_code_change: bool = False,
    report: Callable[[BenchmarkProgress], object] | None = None,
    formats: Collection[str] = ("pdf", "png", LATEX),
    size: Sequence[float] | None = None,
    labels: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Tune and train a baseline on the suite, and place it among the stored results.

    Returns what it writes to `out`/results.json. The same call goes on after a stop. The results
    of another track that are there already stay in the report.

    Args:
        algo: A baseline, built in or registered.
        track: "open" or "narrow"; by default both.
        quick: A first look, with no tuning and fewer seeds.
        out: By default runs/benchmark-ALGO.
        update: Another update to learn by than the baseline's own.
        seed: The first of the final seeds; by default that of the stored results.
        jobs: Runs at once; by default one a core, here or on the cluster at `ray_address`.
        device: Where the runs train. It, `batch_runs`, `compile` and `wandb` are as for
            `run_sweep`.
        accept_code_change: Go on though your own code has changed since the runs in `out` began.
        report: Gets the progress, first before any training.
        formats: Of the figures and tables in `out`/paper. `size` and `labels` are as for `plot`.
    """
    suite, method, budget = load_suite(), method_name(algo, update), "quick" if quick else "full"
    kinds, style, out = check_formats(formats), Style(size, labels), folder_of(method, quick, out)
    check_output(out / PAGE, lambda data: f"<title>{_TITLE}".encode() in data)
    output_folder(out / PAPER, "the figures and tables")
    tracks, code = [track] if track else list(suite.tracks), UserCode(accept_code_change)
    runtime = RuntimeConfig(device=device, batch_runs=batch_runs, compile=compile, wandb=wandb)
    pool, tell = TrainerPool(out, runtime, jobs, ray_address, code), reporter(report)
    EarlierReports(out, suite, method, budget).check_code(tracks, code)
    campaign = SuiteCampaign(suite, method, tracks, budget, pool, seed)
    stale = {name: _stale(suite, name) for name in tracks}
    for name in filter(stale.get, tracks):
        _log.warning("%s", stale_notice(len(stale[name]), name))
    results = campaign.run(tell)
    earlier = EarlierReports(out, suite, method, budget)  # another process may have added to them
    earlier.check_code(tracks, code, note=True)
    by_track = earlier.results() | {result.track: result for result in results}
    results = [by_track[name] for name in suite.tracks if name in by_track]

    stale |= {name: _stale(suite, name) for name in by_track.keys() - stale.keys()}
    boards = [Board(suite, one.track, one, stale[one.track]) for one in results]
    data = {"format": FORMAT, "suite": suite.version, "budget": budget, "method": method}
    data |= {"findings": list(findings(boards)), "tracks": {b.track: b.as_data() for b in boards}}
    data["comparisons"] = [{"track": b.track} | x for b in boards for x in b.verdicts.as_data()]
    title, blocks = f"{_TITLE}: {method}", list(sections(boards))
    page = html_page(title, html_body(title, about(boards[0]), findings(boards), blocks))
    write_all(
        earlier.set_aside()
        | {out / DATA: json.dumps(data, indent=1).encode() + b"\n", out / PAGE: page.encode()}
    )
    paper = as_files(blocks, out / PAPER, kinds, style)
    write_all({check_output(path): content for path, content in paper.items()})
    style.warn_of_unused()
    return data


def _stale(suite: Suite, track: str) -> list[str]:
    return [x.name for x in stored_results(suite, track) if not is_current(suite, x)]


def folder_of(method: str, quick: bool, out: Path | str | None) -> Path:
    """`out`, or the usual folder, if it can be written to."""
    usual = f"runs/benchmark-{file_stem(method)}{'-quick' * quick}"
    return output_folder(out or usual, "the benchmark")
