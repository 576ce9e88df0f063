"""IPPO on JaxMARL's spread, with JaxMARL's settings: the steps and seconds to a given return.

JaxMARL's package leaves out its trainers, so this one is ours. The settings, networks and loss
are those of baselines/IPPO/ippo_ff_mpe.py and config/ippo_ff_mpe.yaml in JaxMARL (Rutherford et
al., github.com/FLAIROx/JaxMARL). This trains one seed at a time or, as that script does, many at
once, and logs nothing. A step is one move by every agent of one world.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import jaxmarl
import optax

WORLDS, ROLLOUT, TOTAL_STEPS = 16, 128, 10_000_000
EPOCHS, MINIBATCHES, HIDDEN = 4, 4, (64, 64)
LR, ADAM_EPS, MAX_GRAD_NORM = 2.5e-4, 1e-5, 0.5
GAMMA, LAMBDA, CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT = 0.99, 0.95, 0.2, 0.01, 0.5

UPDATES = TOTAL_STEPS // (WORLDS * ROLLOUT)
WINDOW = 5  # updates in one compiled call, which finish about 400 episodes
WINDOW_STEPS = WINDOW * WORLDS * ROLLOUT
EPISODE = 25  # JaxMARL's episodes run to 26 steps: it learns from all, and we score the first 25

ENV = jaxmarl.make("MPE_simple_spread_v3")
OPTIMISER = optax.chain(
    optax.clip_by_global_norm(MAX_GRAD_NORM),
    optax.adam(
        lambda n: LR * jnp.maximum(1 - n // (EPOCHS * MINIBATCHES) / UPDATES, 0), eps=ADAM_EPS
    ),
)


def _layers(key: Any, inputs: int, outputs: int, last_gain: float) -> list[Any]:
    shapes, gains = pairwise((inputs, *HIDDEN, outputs)), [2**0.5] * len(HIDDEN) + [last_gain]
    return [
        (jax.nn.initializers.orthogonal(gain)(part, shape), jnp.zeros(shape[1]))
        for part, shape, gain in zip(jax.random.split(key, len(gains)), shapes, gains, strict=True)
    ]


def _mlp(layers: list[Any], x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = jnp.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _forward(params: Any, obs: Any) -> tuple[Any, Any]:
    """Every action's log-probability, and the value. All agents share the two networks."""
    return jax.nn.log_softmax(_mlp(params["actor"], obs)), _mlp(params["critic"], obs)[:, 0]


def _rows(by_agent: dict[str, Any]) -> Any:
    """[agents * worlds, ...], an agent's worlds together."""
    return jnp.concatenate([by_agent[agent] for agent in ENV.agents])


def _collect(params: Any, worlds: Any, key: Any) -> tuple[Any, Any, Any]:
    """The worlds after a rollout, its samples, and the sum and number of its episodes' returns."""

    def step(worlds: Any, keys: Any) -> tuple[Any, Any]:
        obs, state, earned = worlds
        log_probs, value = _forward(params, obs)
        action = jax.random.categorical(keys[0], log_probs)
        moves = dict(zip(ENV.agents, action.reshape(-1, WORLDS), strict=True))
        seen, after, reward, done, _ = jax.vmap(ENV.step)(keys[1:], state, moves)
        reward, done = _rows(reward), _rows(done)
        earned += reward * jnp.tile(state.step < EPISODE, ENV.num_agents)
        sample = obs, action, log_probs[jnp.arange(len(action)), action], value
        return (_rows(seen), after, earned * ~done), (sample, reward, done, earned * done)

    keys = jax.random.split(key, (ROLLOUT, 1 + WORLDS))
    worlds, (samples, rewards, dones, returns) = jax.lax.scan(step, worlds, keys)
    values = jnp.vstack([samples[-1], _forward(params, worlds[0])[1]])
    discounts = GAMMA * ~dones  # as in JaxMARL, a time limit counts as an end
    errors = rewards + discounts * values[1:] - values[:-1]
    _, advantages = jax.lax.scan(
        lambda later, now: (now[0] + LAMBDA * now[1] * later,) * 2,
        jnp.zeros_like(errors[0]),
        (errors, discounts),
        reverse=True,
    )
    batch = [jax.lax.collapse(column, 0, 2) for column in (*samples, advantages)]
    return worlds, batch, (returns.sum(), dones.sum())


def _loss(params: Any, minibatch: Any) -> Any:
    obs, action, old_log_prob, old_value, advantage = minibatch
    log_probs, value = _forward(params, obs)
    ratio = jnp.exp(log_probs[jnp.arange(len(action)), action] - old_log_prob)
    scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    surrogate = jnp.minimum(ratio * scaled, ratio.clip(1 - CLIP, 1 + CLIP) * scaled)
    change = value - old_value  # the value's target is old_value + advantage
    error = jnp.maximum((change - advantage) ** 2, (change.clip(-CLIP, CLIP) - advantage) ** 2) / 2
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
    return (VALUE_WEIGHT * error - surrogate - ENTROPY_WEIGHT * entropy).mean()


def _update(run: Any, keys: Any) -> tuple[Any, Any]:
    learner, worlds = run
    worlds, batch, returns = _collect(learner[0], worlds, keys[0])

    def descend(learner: Any, rows: Any) -> tuple[Any, None]:
        params, moments = learner
        gradient = jax.grad(_loss)(params, [column[rows] for column in batch])
        change, moments = OPTIMISER.update(gradient, moments)
        return (optax.apply_updates(params, change), moments), None

    orders = jax.vmap(lambda key: jax.random.permutation(key, len(batch[0])))(keys[1:])
    learner, _ = jax.lax.scan(descend, learner, orders.reshape(EPOCHS * MINIBATCHES, -1))
    return (learner, worlds), returns


@jax.jit
def _start(seed: int) -> tuple[Any, Any]:
    key, actor, critic, starts = jax.random.split(jax.random.PRNGKey(seed), 4)
    obs, state = jax.vmap(ENV.reset)(jax.random.split(starts, WORLDS))
    obs, actions = _rows(obs), ENV.action_space(ENV.agents[0]).n
    params = {
        "actor": _layers(actor, obs.shape[1], actions, 0.01),
        "critic": _layers(critic, obs.shape[1], 1, 1.0),
    }
    run = (params, OPTIMISER.init(params)), (obs, state, jnp.zeros(len(obs)))
    # A weakly typed leaf would come back strongly typed, and have the second window compile again.
    return key, jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), run)


@jax.jit
def _window(run: Any, key: Any, index: int) -> tuple[Any, Any]:
    keys = jax.random.split(jax.random.fold_in(key, index), (WINDOW, 1 + EPOCHS))
    run, (sums, episodes) = jax.lax.scan(_update, run, keys)
    return run, sums.sum() / episodes.sum()


def _returns(seed: int) -> Iterator[float]:
    """Train without end, giving each window's mean return of an agent's episode."""
    key, run = _start(seed)
    for index in count():
        run, score = jax.block_until_ready(_window(run, key, index))
        yield float(score)


def mean_returns(seeds: Sequence[int]) -> Iterator[float]:
    """The same for these seeds at once, as their mean. It compiles before it returns."""
    keys, runs = jax.vmap(_start)(jnp.array([*seeds]))
    window = jax.jit(jax.vmap(_window, (0, 0, None))).lower(runs, keys, 0).compile()

    def train(runs: Any) -> Iterator[float]:
        for index in range(UPDATES // WINDOW):
            runs, scores = window(runs, keys, index)
            yield statistics.fmean(scores.tolist())

    return train(runs)


def steps_to(target: float, seed: int, most: int = TOTAL_STEPS) -> int | None:
    """The steps until a window's mean return first reaches `target`; None if `most` are spent."""
    scores = enumerate(
        islice(_returns(seed), min(most // WINDOW_STEPS, UPDATES // WINDOW)), start=1
    )
    return next((windows * WINDOW_STEPS for windows, score in scores if score >= target), None)


def make_work(seed: int) -> Callable[[], int]:
    """A window of training. This compiles for the whole process, `steps_to` included."""
    scores = _returns(seed)

    def work() -> int:
        next(scores)
        return WINDOW_STEPS

    work()
    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--target", type=float, default=-17.0, help="the return to reach")
    args = parser.parse_args()
    make_work(0)
    print("| Seed | Steps | Wall seconds | Processor seconds |\n|---|---|---|---|")
    for seed in args.seeds:
        wall, processor = time.perf_counter(), time.process_time()
        steps = steps_to(args.target, seed) or f"not reached in {TOTAL_STEPS}"
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        print(f"| {seed} | {steps} | {wall:.1f} | {processor:.1f} |", flush=True)


if __name__ == "__main__":
    main()
