"""A user's task that reads a file, which says whether it works away from the command's process."""

import os
from dataclasses import dataclass
from pathlib import Path

import marl_comm
from marl_comm.core.support.settings import setting
from marl_comm.envs.riddles.signal import Signal, SignalOptions


@dataclass(frozen=True, kw_only=True)
class MoodOptions(SignalOptions):
    path: Path | None = setting(None, "Holds a mood, and the process that is spared it")


class Moody(Signal):
    Options = MoodOptions

    def __init__(self, **options):
        super().__init__(**options)
        mood, spared = self.options.path.read_text().split()
        if mood == "crashes" and os.getpid() != int(spared):
            os._exit(9)
        if mood == "raises" and os.getpid() != int(spared):
            raise LookupError("not today")


marl_comm.register_task("moody-v0", Moody)
