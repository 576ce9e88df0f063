"""Training a sweep's runs on a Ray cluster. Each checkpoint is sent home as it is written."""

import queue
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.distributed.session import cluster_cores, last_line, ray_session
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.jobs import News, failure, train_one

MAX_DEATHS = 3  # of the workers that try one run
_POLL_SECONDS = 0.5

Files = dict[str, bytes]


def train_on_cluster(
    runs: Sequence[Run], out: Path, runtime: RuntimeConfig, jobs: int | None, address: str
) -> Generator[News, None, None]:
    """Train `jobs` runs at a time, by default one for each of the cluster's cores."""
    waiting, deaths = deque(runs), Counter[str]()
    busy: dict[Any, _Job] = {}
    spare: list[Any] = []
    with ray_session(address), deferred_stop() as stop:
        try:
            while (waiting or busy) and not stop.is_set():
                while waiting and len(busy) < (jobs or max(1, cluster_cores())):
                    run = waiting.popleft()
                    try:
                        job = _Job(run, out, runtime, spare.pop() if spare else _Remote.remote())
                        busy[job.listen()] = job
                    except (OSError, ValueError) as error:
                        yield failure(run.name, error)
                spare.clear()  # which frees their cores
                for ready in ray.wait(list(busy), timeout=_POLL_SECONDS)[0]:
                    job = busy.pop(ready)
                    try:
                        news = job.receive(ready)
                    except RayError as error:
                        job.close()
                        deaths[job.run.name] += 1
                        if deaths[job.run.name] < MAX_DEATHS:
                            waiting.appendleft(job.run)
                            continue
                        reason = f"its worker died {MAX_DEATHS} times ({last_line(error)})"
                        news = News(job.run.name, over=True, error=reason)
                    except OSError as error:
                        job.close()
                        news = failure(job.run.name, error)
                    else:
                        if news.over:
                            spare.append(job.release())
                        else:
                            busy[job.listen()] = job
                    yield news
            if waiting or busy:
                raise KeyboardInterrupt(
                    f"stopped; {out} holds each run's last checkpoint, and the same command goes on"
                )
        finally:
            for job in busy.values():
                job.close()


class _Job:
    """A run that is away. Its folder at home stays locked."""

    def __init__(self, run: Run, out: Path, runtime: RuntimeConfig, trainer: Any) -> None:
        self.run, self._trainer, self._folder = run, trainer, RunFolder(out / run.name)
        with ExitStack() as stack:
            stack.enter_context(self._folder.locked())
            files = self._folder.read_changed({})
            trainer.begin.remote(run, runtime, CodeBundle.pack(run.plan.env), files, str(out))
            self._lock = stack.pop_all()

    def listen(self) -> Any:
        return self._trainer.news.remote()

    def receive(self, answer: Any) -> News:
        news, files = ray.get(answer)
        self._folder.write_all(files)
        return news

    def release(self) -> Any:
        """Unlock the folder, and hand back the trainer for another run."""
        self._lock.close()
        return self._trainer

    def close(self) -> None:
        ray.kill(self.release())


class _Trainer:
    """Trains one run after another, each in a scratch folder of its node."""

    def __init__(self) -> None:
        self._outbox: queue.Queue[tuple[News, Files]] = queue.Queue(maxsize=1)

    def begin(self, *arguments: Any) -> None:
        threading.Thread(target=self._train, args=arguments, daemon=True).start()

    def news(self) -> tuple[News, Files]:
        """Wait for the next news, which comes with the files that have changed."""
        return self._outbox.get()

    def _train(
        self, run: Run, runtime: RuntimeConfig, bundle: CodeBundle, files: Files, out: str
    ) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="marl-comm-") as scratch:
                options = {**run.request.options, **bundle.unpack(Path(scratch))}
                folder, seen = RunFolder(Path(scratch, "runs", run.name)), dict[str, Any]()
                folder.write_all(files)
                folder.read_changed(seen)

                def tell(news: News) -> None:
                    self._outbox.put((news, folder.read_changed(seen)))

                request = replace(run.request, options=options)
                news = train_one(run.name, request, folder.path, runtime, tell)
                error = news.error and news.error.replace(str(Path(scratch, "runs")), out)
                last = replace(news, error=error), folder.read_changed(seen)
        except BaseException as error:  # the sweep waits for a last word, whatever happens
            last = failure(run.name, error), {}
        self._outbox.put(last)


_Remote = ray.remote(num_cpus=1)(_Trainer)
