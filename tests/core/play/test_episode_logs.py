"""Several people logging into one folder at once."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from marl_comm.core.play.episode_logs import Episode, LogFolder, Setting, read_episodes

PLAYERS, EPISODES = 6, 10


def test_no_episode_takes_anothers_name(tmp_path):
    (level := tmp_path / "level.toml").write_text("shared")
    setting = Setting(task="geo_level-v0", options={"level": level}, channel={}, max_cycles=None)
    together = Barrier(PLAYERS, timeout=60)

    def play(player):
        together.wait()
        folder = LogFolder(tmp_path / "log", setting, Path.is_file)
        for number in range(EPISODES):
            together.wait()
            folder.add(Episode(setting=folder.setting, seed=player * EPISODES + number, players={}))

    with ThreadPoolExecutor(PLAYERS) as pool:
        list(pool.map(play, range(PLAYERS)))
    episodes = read_episodes(tmp_path / "log")
    assert sorted(own.seed for own in episodes) == list(range(PLAYERS * EPISODES))
    assert episodes[0].setting.options_in(tmp_path / "log")["level"].read_text() == "shared"
    assert not list((tmp_path / "log").rglob(".*"))


def test_a_name_that_a_killed_player_had_claimed_is_passed_over(tmp_path):
    setting = Setting(task="signal-v0", options={}, channel={}, max_cycles=None)
    (tmp_path / ".episode-0001.json.claim").touch()
    file = LogFolder(tmp_path, setting, bool).add(Episode(setting=setting, seed=0, players={}))
    assert file.name == "episode-0002.json"
