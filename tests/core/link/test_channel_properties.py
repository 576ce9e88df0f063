"""Rounds, addresses, a capacity and the topology together with every fault, in random play."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from marl_comm import Channel
from marl_comm.core.link.faults import Fate

AGENTS, WORLDS, CALLS = 4, 3, 14
END, TOGGLE, WALK, HUSH = 1, 2, 3, 4  # the probe's moves
SHARED = {
    "rounds": st.integers(1, 3),
    "addressed": st.just(True),
    "capacity": st.integers(1, 3),
    "topology": st.sampled_from(["all", "all", "exponential"]),
    "loss": st.floats(0.1, 0.5),
    "burst": st.floats(1, 5),
    "jumble": st.floats(0, 1),
    "delay": st.integers(1, 2),
    "radius": st.floats(0.5, 3),
    "nearest": st.integers(1, 4),
    "budget": st.integers(0, 9),
    "cost": st.floats(0, 1),
}
OF_WORDS = {"length": st.integers(1, 2), "flip": st.floats(0, 1)}
OF_VECTORS = {"noise": st.floats(0, 1), "bits": st.integers(1, 8)}
FIELDS = st.fixed_dictionaries(
    {"symbols": st.integers(2, 4)}, optional=SHARED | OF_WORDS
) | st.fixed_dictionaries({"vector": st.integers(1, 3)}, optional=SHARED | OF_VECTORS)
TEAMS = st.sampled_from([(0, 0, 0, 0), (0, 0, 0, 0), (0, 1, 0, 0), (0, 1, 1, 0)])
SEEDS = st.integers(0, 99)


def make_channel(fields):
    assume("loss" in fields or "burst" not in fields)
    assume(not (fields.get("addressed") and fields.get("topology") == "exponential"))
    return Channel(**fields)


def random_action(spec, draw, moves=(0, 0, TOGGLE, WALK, WALK, HUSH)):
    """A third of the messages are silence, and priorities often tie."""
    channel, shape = spec.channel, (WORLDS, AGENTS, *spec.message_shape)
    if channel.vector:
        messages = draw.uniform(-1, 1, shape).astype(np.float32)
        messages *= draw.random((*shape[:-1], 1)) < 0.7
    else:
        messages = draw.integers(1, 1 + channel.num_messages, shape) * (draw.random(shape) < 0.7)
    priorities = draw.choice([-1, -0.3, 0, 0.5], (WORLDS, AGENTS)) if channel.capacity else None
    return draw.choice(moves, (WORLDS, AGENTS)), messages, priorities


def by_address(spec, messages):
    """[env, agent, address, number], whatever the channel."""
    return messages.reshape(WORLDS, AGENTS, spec.addresses or 1, spec.channel.vector or 1)


def check_sending(env, messages, priorities, allowed, spent):
    """Returns what each agent paid for, after the budget."""
    spec, channel, teams = env.spec, env.channel, np.array(env.spec.teams)
    wanted = by_address(spec, messages).any(-1) & allowed[..., None]
    if spec.addresses:
        wanted &= np.arange(spec.addresses) <= spec.address_of.max(1)[:, None]
    if channel.budget is not None:
        wanted &= spent[..., None] + wanted.cumsum(-1) <= channel.budget
    said, crowded = env.link.sent()
    assert (by_address(spec, said).any(-1) == wanted).all()
    if not channel.bits:
        assert (by_address(spec, said) == by_address(spec, messages) * wanted[..., None]).all()
    for world, team in np.ndindex(WORLDS, teams.max() + 1):
        sending = wanted[world].any(-1) & (teams == team)
        won, lost = sending & ~crowded[world], sending & crowded[world]
        assert won.sum() == min(sending.sum(), channel.capacity or AGENTS)
        if lost.any():
            assert priorities[world, won].min() >= priorities[world, lost].max()
    return wanted.sum(-1)


def check_delivery(env, said, crowded):
    """Each slot holds what its fate says, of the messages that were due."""
    spec, channel, step, wires = env.spec, env.channel, env.last, env.link.wires
    flags, contents = env.inbox()
    assert (flags == (step.routing.origin >= 0)).all()
    assert (flags == (step.routing.fate >= Fate.RECEIVED)).all()
    assert not contents[~flags].any()
    assert np.abs(contents).max() <= 1
    got = contents if channel.vector else env.heard()[..., None]
    for world, listener, slot in np.ndindex(flags.shape):
        sender, fate = wires.sender[world, listener, slot], step.routing.fate[world, listener, slot]
        if sender < 0:
            assert fate == Fate.SILENT
            continue
        assert step.active[world, listener] and spec.teams[sender] == spec.teams[listener]
        address = spec.address_of[sender, listener] if spec.addresses else 0
        message = by_address(spec, said)[world, sender, address]
        apart = abs(env.worlds.x[world, sender] - env.worlds.x[world, listener])
        if not message.any():
            assert fate == Fate.SILENT
        elif crowded[world, sender]:
            assert fate == Fate.CROWDED_OUT
        elif channel.radius and (apart > channel.radius or not step.active[world, sender]):
            assert fate == Fate.OUT_OF_RANGE
        elif fate == Fate.RECEIVED:
            assert channel.noise or (got[world, listener, slot] == message).all()
        else:
            causes = {Fate.LOST: "loss", Fate.FLIPPED: "flip", Fate.JUMBLED: "jumble"}
            assert getattr(channel, causes[fate])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(FIELDS, TEAMS, SEEDS)
def test_every_message_is_sent_charged_and_delivered_as_the_fields_say(probe, fields, teams, seed):
    channel, draw = make_channel(fields), np.random.default_rng(seed)
    env = probe(WORLDS, channel, task={"teams": teams}, seed=seed)
    step, spent = env.last, np.zeros((WORLDS, AGENTS), int)
    silence = np.zeros((WORLDS, AGENTS, *env.spec.message_shape)), np.zeros(spent.shape, bool)
    flying = [silence] * channel.delay * channel.calls
    for call in range(CALLS):
        allowed, moving = step.active & env.link.wires.speaks, not env.link.exchanging
        assert moving == (call % channel.calls == channel.rounds)
        moves, messages, priorities = random_action(env.spec, draw)
        env.step(moves, messages, priorities)
        sent = check_sending(env, messages, priorities, allowed, spent)
        spent += sent
        earned = np.arange(AGENTS) * moving - channel.cost * sent
        assert np.allclose(step.reward, earned, atol=1e-5)
        flying.append(env.link.sent())
        check_delivery(env, *flying.pop(0))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(FIELDS, TEAMS, SEEDS)
def test_threads_saving_and_the_way_of_being_silent_change_nothing(probe, fields, teams, seed):
    channel, draw = make_channel(fields), np.random.default_rng(seed)
    keywords = {"task": {"teams": teams}, "seed": seed, "max_cycles": 3}
    plain, other = probe(WORLDS, channel, **keywords), probe(WORLDS, channel, threads=2, **keywords)
    for call in range(CALLS):
        moves, messages, priorities = random_action(plain.spec, draw, (0, END, TOGGLE, WALK))
        silent = draw.random() < 0.3
        plain.step(moves, messages * (not silent), priorities)
        other.step(moves, None if silent else messages, priorities)
        for name, array in plain.last.arrays().items():
            assert np.array_equal(array, other.last.arrays()[name]), name
        assert np.array_equal(plain.last.routing, other.last.routing)
        if call == seed % CALLS:
            state, other = other.state_dict(), probe(WORLDS, channel, **keywords | {"seed": None})
            other.load_state_dict(state)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(FIELDS, SEEDS)
def test_talk_never_changes_the_world(probe, fields, seed):
    channel, draw = make_channel(fields), np.random.default_rng(seed)
    talking = probe(WORLDS, channel, seed=seed, max_cycles=3)
    mute = probe(WORLDS, Channel.off(), seed=seed, max_cycles=3)
    for _ in range(CALLS):
        action = random_action(talking.spec, draw, (0, END, TOGGLE, WALK))
        if not talking.link.exchanging:
            mute.step(action[0])
        step = talking.step(*action)
        assert (step.vector[..., : mute.spec.view_size] == mute.last.vector).all()
        assert (step.metrics["length"] == mute.last.metrics["length"]).all()
