"""Starting from a team, freezing, partners, snapshots and callbacks."""

import json
import shlex
import shutil

import numpy as np
import pytest
import torch

from marl_comm import Channel
from marl_comm.baselines import Callback, Policy, load_policy, plan_run, run_sweep, train
from marl_comm.baselines.runs.files import read_header
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.sweep.grid import read_sweep
from marl_comm.cli import main

THREE = {"attributes": 1}  # objects, so chance is 1 in 3
LEARNS = {"steps": 30_720, "num_envs": 256, "rollout": 2, "minibatches": 2, "hidden": [32]}
SMALL = {"steps": 256, "num_envs": 8, "rollout": 4, "evaluations": 0}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    return train("signal", out=out, options=THREE, snapshot_every=10_000, **LEARNS)


@pytest.fixture
def success(capsys):
    def of(line):
        assert main(["eval", *shlex.split(line), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)["metrics"]["success"]["mean"]

    return of


def same(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_a_run_goes_on_past_its_end_with_its_settings_and_its_critic(first, tmp_path):
    later = train(init=first.folder, out=tmp_path, steps=1024, lr=1e-4, channel={"noise": 0.05})
    assert (later.task, later.plan.config.hidden, later.channel.noise) == ("signal-v0", (32,), 0.05)
    row, ended = read_csv(tmp_path / "metrics.csv")[0], read_csv(first.folder / "metrics.csv")
    assert row["success"] > 0.9
    assert row["value_loss"] < 0.5 * ended[0]["value_loss"]
    assert not same(later.net, first.net)


def test_a_team_starts_on_another_task_that_fits_and_no_other(tmp_path):
    later = train(
        "geo_dome",
        init="geo_towers",
        out=tmp_path / "a",
        lr=1e-9,
        **SMALL,
        options={"curriculum": 0.0},
    )
    for ours, theirs in zip(
        later.net.parameters(), load_policy("geo_towers").net.parameters(), strict=True
    ):
        torch.testing.assert_close(ours, theirs)
    for keywords, cause in (
        ({"task": "lever"}, "cannot start from signal: .* do not fit"),
        ({"hidden": [7]}, "other sizes"),
        ({"channel": {"vector": 3}}, "speaks on"),
        ({"freeze": ["speaker", "listener"]}, "leave one free"),
        ({"freeze": "speakr"}, "did you mean speaker"),
    ):
        with pytest.raises(ValueError, match=cause):
            train(init="signal", out=tmp_path / "b", **keywords)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("algo", ["mappo", "a3c3"])
def test_a_frozen_agent_stays_as_it_was_even_if_it_shared_a_network(algo, tmp_path):
    start = train("hidden_reward", algo, out=tmp_path / "start", **SMALL)
    agent = start.net.spec.agents[1]
    words = ["train", "--init", str(start.folder), "--freeze", agent, "--out", str(tmp_path / "on")]
    assert main(words) == 0
    net = load_policy(tmp_path / "on").net
    [before] = start.net.networks
    assert [same(net.networks[net.groups.holding(a)], before) for a in range(3)] == [0, 1, 0]


def test_a_fresh_listener_learns_from_a_partner_that_is_then_deleted(first, tmp_path, success):
    source = shutil.copytree(first.folder, tmp_path / "source")
    stop = [lambda status: status.steps >= 10_000 and status.stop()]
    keywords = {"options": THREE, "seed": 1, "partner": {"speaker": source}} | LEARNS
    train("signal", out=tmp_path / "run", callbacks=stop, **keywords)
    shutil.rmtree(source)
    policy = train(out=tmp_path / "run", resume=True)
    assert success(str(policy.folder)) > 0.9
    assert success(f"{policy.folder} --partner speaker=random") < 0.5
    assert success(f"{first.folder} --partner listener={policy.folder}") > 0.9
    env = policy.make_env()
    obs, _ = env.reset(seed=0)
    said = [team.actor("speaker", greedy=True).act(obs["speaker"]) for team in (policy, first)]
    assert str(said[0]) == str(said[1])


@pytest.mark.slow
@pytest.mark.parametrize("listener", ["scripted", "trained"])
def test_a_speaker_learns_the_language_of_a_partner(first, listener, tmp_path):
    partner = {"listener": "scripted" if listener == "scripted" else first}
    policy = train("signal", out=tmp_path, options=THREE, seed=1, partner=partner, **LEARNS)
    assert policy.score(300)["success"].mean() > 0.9


def test_a_run_speaks_as_its_partners_do_unless_it_is_told_otherwise(tmp_path):
    def beside(partner, out, **keywords):
        return train(
            "signal", out=tmp_path / out, partner={"speaker": partner}, **keywords, **SMALL
        )

    words = beside("scripted", "words", channel={"loss": 0.5})
    assert words.channel == Channel(symbols=9, loss=0.5)
    narrow = train("signal", out=tmp_path / "narrow", channel=Channel(vector=2), **SMALL)
    assert beside(["random", narrow], "pupil").channel == Channel(vector=2)
    with pytest.raises(ValueError, match=r"speaks on Channel\(vector=2\), not .*vector=3"):
        beside(narrow, "wide", channel={"vector": 3})
    with pytest.raises(ValueError, match=r"neither speak nor listen on .*vector=2"):
        narrow.score(2, partner={"speaker": "scripted"})
    with pytest.raises(ValueError, match="or the partner silent"):
        beside("scripted", "mute", channel={"vector": 2})
    mute = beside("silent", "mute", channel={"vector": 2})
    assert load_policy(mute.folder).plan.partners == {"speaker": ("silent",)}


def test_a_start_brings_its_partners_unless_their_agent_is_to_learn(first, tmp_path):
    pupil = train("signal", out=tmp_path / "a", options=THREE, partner={"speaker": first}, **SMALL)
    later = train(init=pupil.folder, out=tmp_path / "b").plan
    assert later.partners == pupil.plan.partners
    assert later.sources["partner.speaker"] == "init"
    assert plan_run(init=pupil, partner={"speaker": "random"}).partners == {"speaker": ("random",)}
    assert list(plan_run(init=pupil, partner={"listener": pupil}).partners) == ["listener"]
    newcomer = plan_run(init=pupil, freeze="listener")
    assert not (newcomer.partners or newcomer.config.message_policy)
    words = ["train", "--init", str(pupil.folder), "--partner", "speaker=none"]
    for _ in range(2):
        assert main([*words, "--out", str(tmp_path / "c"), "--resume"]) == 0
    assert not load_policy(tmp_path / "c").plan.partners
    with pytest.raises(ValueError, match=r"has partner\.speaker = "):
        train(out=tmp_path / "b", resume=True, partner={"speaker": None})


@pytest.mark.slow
def test_on_another_task_a_start_must_be_told_what_becomes_of_its_partners(tmp_path):
    pupil = train("geo_lift", out=tmp_path, partner={"square": "random"}, **SMALL)
    with pytest.raises(ValueError, match=r"or train square with partner=\{'square': 'none'\}"):
        plan_run("geo_split", init=pupil)
    assert not plan_run("geo_split", init=pupil, partner={"square": "none"}).partners
    kept = plan_run("geo_split", init=pupil, partner={"square": pupil})
    assert kept.partners == {"square": ("random",)}


def test_a_start_keeps_what_was_asked_for_and_drops_a_replaced_parts_settings(tmp_path):
    start = train("signal", out=tmp_path / "a", channel={"vector": 2}, message_policy=True, **SMALL)
    assert train(init=start, out=tmp_path / "b").plan.config.message_policy
    bits = train(init=start, out=tmp_path / "c", message_head="bits", message_policy=False)
    assert "message_noise" in start.plan.config.as_dict().keys() - bits.plan.config.as_dict().keys()


def test_a_sweep_names_a_policy_by_its_folder(first):
    def names(team):
        return [run.name for run in read_sweep({"task": "signal", "init": [team]})]

    assert names(first) == names(load_policy(first.folder)) == names(str(first.folder))


def test_a_score_of_nan_is_never_the_best(tmp_path, monkeypatch):
    scores = iter([0.5, np.nan])
    one = lambda *_: dict.fromkeys(["success", "return"], np.array([next(scores)]))  # noqa: E731
    monkeypatch.setattr(Policy, "score", one)
    train("signal", out=tmp_path, **SMALL | {"evaluations": 2})
    assert read_header(tmp_path / "best.safetensors", "policy")["steps"] == 128


def test_several_partners_are_drawn_from_in_each_episode(success):
    both = "--partner listener=scripted --partner listener=random --task.attributes 1"
    assert success(f"signal --team scripted {both}") == pytest.approx(2 / 3, abs=0.05)
    policy = load_policy("signal")
    worlds = policy.make_worlds(64, wait=3)
    team = policy.team(worlds, seed=0, partner={"listener": ["signal", "random"]})
    step, changes = worlds.reset(0), []
    for _ in range(9):
        before, entered = team.partners.drawn.copy(), step.entered[:, 1].copy()
        step = worlds.step(*team.act(step))
        changed = (team.partners.drawn != before)[:, 0]
        assert not changed[~entered].any()
        changes.append(changed.any())
    assert sum(changes) == 3


@pytest.mark.slow
def test_a_run_with_a_start_and_partners_resumes_and_sweeps_exactly(first, tmp_path):
    pool = ["silent", "random", f"{first.folder}@best"]
    asked = {"init": str(first.folder), "partner": {"speaker": pool}, "options": {"wait": 2}}
    whole = train(out=tmp_path / "whole", **asked, **SMALL)
    stop = [lambda status: status.steps == 128 and status.stop()]
    train(out=tmp_path / "broken", callbacks=stop, **asked, **SMALL)
    with pytest.raises(ValueError, match=r"has partner\.speaker = "):
        train(out=tmp_path / "broken", resume=True, partner={"speaker": "random"})
    assert same(train(out=tmp_path / "broken", resume=True, **asked).net, whole.net)
    [swept] = run_sweep({"task": "signal", "settings": SMALL} | asked, tmp_path / "sweep")
    assert same(load_policy(swept).net, whole.net)


def test_handicapped_partners_change_a_run_which_still_resumes_exactly(first, tmp_path):
    asked = {"options": THREE, "partner": {"speaker": first}, "handicap_partners": True} | SMALL
    whole = train("signal", out=tmp_path / "whole", **asked)
    stop = [lambda status: status.steps == 128 and status.stop()]
    train("signal", out=tmp_path / "broken", callbacks=stop, **asked)
    assert same(train(out=tmp_path / "broken", resume=True).net, whole.net)
    plain = train("signal", out=tmp_path / "plain", **asked | {"handicap_partners": False})
    assert not same(plain.net, whole.net)


def test_the_best_team_and_snapshots_open_by_name(first, tmp_path, success):
    rows = [row for row in read_csv(first.folder / "metrics.csv") if "eval_success" in row]
    chosen = load_policy(f"{first.folder}@best").score(128, seed=2**63)["success"].mean()
    assert chosen == max(row["eval_success"] for row in rows)
    assert RunFolder(first.folder).snapshots() == [10_000, 20_000, 30_000]
    assert not same(load_policy(f"{first.folder}@10_000").net, first.net)
    assert success(f"{first.folder}@30000") > 0.9
    with pytest.raises(ValueError, match="use @best, or @10000, @20000, @30000"):
        load_policy(f"{first.folder}@5")
    odd = train("signal", out=tmp_path / "mail@best", **SMALL)
    assert same(load_policy(odd.folder).net, odd.net)
    with pytest.raises(ValueError, match="has no best team"):
        load_policy(f"{odd.folder}@best")


def test_the_best_is_kept_when_a_team_gets_worse(first, tmp_path):
    def wreck(status):
        if status.steps == 1024:
            for weights in status.policy.net.parameters():
                weights.data.zero_()

    train(init=first, out=tmp_path, steps=2048, lr=1e-6, callbacks=[wreck])
    assert load_policy(tmp_path).score(200)["success"].mean() < 0.5
    assert load_policy(f"{tmp_path}@best").score(200)["success"].mean() > 0.9


def test_callbacks_hear_everything_and_stop_a_run_saved(tmp_path):
    heard = []

    class Listener(Callback):
        def on_start(self, status):
            heard.append(("start", status.steps))

        def on_log(self, status):
            assert len(status.policy.score(2)["success"]) == 2
            heard.append(("log", status.metrics["steps"]))
            if status.steps == 64:
                status.stop()

        def on_end(self, status):
            heard.append(("end", RunFolder(tmp_path).load_checkpoint()["status"]["steps"]))

    train("signal", out=tmp_path, callbacks=[Listener()], **SMALL)
    assert heard == [("start", 0), ("log", 32), ("log", 64), ("end", 64)]
    assert not RunFolder(tmp_path).finished
    unbroken = train("signal", out=tmp_path / "unbroken", **SMALL)
    assert same(train(out=tmp_path, resume=True).net, unbroken.net)


def test_the_log_has_the_usual_diagnostics(first, tmp_path):
    rows = read_csv(first.folder / "metrics.csv")
    for name in ("approx_kl", "clip_fraction", "grad_norm", "message_std"):
        assert all(row[name] >= 0 for row in rows) and any(row[name] > 0 for row in rows)
    assert all(row.get("explained_variance", 0) <= 1 for row in rows)
    train("signal", "dqn", out=tmp_path, steps=512, num_envs=128, rollout=4, evaluations=0)
    [row] = read_csv(tmp_path / "metrics.csv")  # every word is as likely
    assert row["message_entropy"] == pytest.approx(np.log(9), abs=0.05)
