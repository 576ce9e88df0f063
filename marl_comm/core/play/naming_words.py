"""Whether a team's words mean what its task's script means by them."""

from collections.abc import Sequence

from marl_comm.core.batch import BatchEnv
from marl_comm.core.teams import ScriptedTeam
from marl_comm.core.worlds import Team, Worlds

WORLDS = 64  # in which a team is compared with the script
_LEAST_AGREEMENT = 0.95


def script_words(worlds: Worlds) -> Sequence[str]:
    """A name for each word of the channel, if the script's have names and it can carry them."""
    if not isinstance(worlds, BatchEnv):
        return ()
    channel, words = worlds.spec.channel, worlds.task.words
    if channel.length > 1 or not 0 < len(words) <= channel.symbols:
        return ()
    return (*words, *map(str, range(len(words) + 1, channel.symbols + 1)))


def agreement(worlds: BatchEnv, team: Team, seed: int = 0) -> float:
    """The share of the script's words that the team says too, in one episode of each world."""
    script, step, same, said = ScriptedTeam(worlds, seed), worlds.reset(seed), 0, 0
    while not step.ended.all():
        action, wanted = team.act(step), script.act(step)[1]
        assert wanted is not None
        counted = (step.active & ~step.ended[:, None]).nonzero()
        spoken = wanted[counted] > 0
        said += int(spoken.sum())
        same += 0 if action[1] is None else int((action[1] == wanted)[counted][spoken].sum())
        step = worlds.step(*action)
    return same / max(1, said)


def words_of(worlds: Worlds, team: Team) -> Sequence[str]:
    """`script_words`, if the team speaks as the script does. It plays these worlds to find out."""
    words = script_words(worlds)
    alike = words and isinstance(worlds, BatchEnv) and agreement(worlds, team) >= _LEAST_AGREEMENT
    return words if alike else ()
