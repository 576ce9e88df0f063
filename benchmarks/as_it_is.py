"""A run that only holds a team, for shipping it with other settings than its last run had."""

from marl_comm.baselines import Callback, Status


class AsItIs(Callback):
    """Saves the team before any update. Its settings stay fit for whoever trains on from it."""

    def on_start(self, status: Status) -> None:
        status.stop()
