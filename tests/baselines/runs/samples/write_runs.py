"""Write the sample runs of the present format. Those of earlier formats must stay as they are."""

import os
import shutil
from pathlib import Path

from marl_comm.baselines import train
from marl_comm.baselines.runs.files import FORMAT

os.chdir(Path(__file__).parent)  # a run records the names of its start and partners as given
half, finished = Path(f"run_{FORMAT}_half"), Path(f"run_{FORMAT}_finished")
teams = {"init": "run_1_finished", "partner": {"speaker": "run_1_finished"}, "snapshot_every": 2880}


def stop_half_way(status):
    if 2 * status.steps >= status.total:
        status.stop()


train(config="config_1.toml", out=half, overwrite=True, report=stop_half_way, **teams)
shutil.rmtree(finished, ignore_errors=True)
train(out=shutil.copytree(half, finished), resume=True)
for spare in ("checkpoint.safetensors", "curve.png", "events.*", ".lock"):
    for path in finished.glob(spare):
        path.unlink()
for spare in ("events.*", "metrics.csv", ".lock"):
    for path in half.glob(spare):
        path.unlink()
