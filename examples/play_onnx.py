"""Plays a team that `marl-comm export` wrote, with onnxruntime and NumPy alone.

python examples/play_onnx.py EXPORT FILE.py:NAME

NAME makes the environment that the team trained on, and is given the run's options. The agents talk
here, over the channel that they trained with. Copy this file into your own program.
"""

import argparse
import functools
import json
import operator
import runpy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import onnxruntime

MASK, NEWEST_FORMAT = "action_mask", 2


class ExportedTeam:
    """Call `reset` at each episode's start, and `act` in each step.

    With `faults=False`, no message is lost or garbled by chance.
    """

    def __init__(
        self, folder: Path | str, seed: int | None = None, greedy: bool = False, faults: bool = True
    ) -> None:
        self.about = json.loads(Path(folder, "team.json").read_bytes())
        if self.about["format"] > NEWEST_FORMAT:
            raise ValueError(f"{folder} is of a newer marl-comm; use that version's player")
        self.agents, self.inputs = self.about["agents"], self.about["inputs"]
        self.greedy, self.rng = greedy or self.about["greedy"], np.random.default_rng(seed)
        self.faults, files = faults, {agent["file"] for agent in self.agents.values()}
        self.sessions = {file: onnxruntime.InferenceSession(Path(folder, file)) for file in files}
        self.reset()

    def reset(self) -> None:
        self.memories, self.out = {}, set()
        self.link = Link(self.about, self.rng if self.faults else None)

    def act(
        self,
        observations: dict,
        masks: dict | None = None,
        positions: dict | None = None,
        out: Collection = (),
    ) -> dict:
        """An action for each agent in `observations`, which are as the environment gives them.

        `masks` are those of the infos, and `positions` are for a channel's radius or nearest.
        Agents that are `out` have ended, and only get an action because the environment wants one.
        """
        keys, rounds = {str(key): key for key in observations}, self.about["channel"]["rounds"]
        places = {str(key): np.ravel(place) for key, place in (positions or {}).items()}
        returned, self.out = self.out - set(map(str, out)), set(map(str, out))
        self.memories = {name: own for name, own in self.memories.items() if name not in returned}
        allowed = {n: mask_of(observations[key], (masks or {}).get(key)) for n, key in keys.items()}
        fed = {n: self.begin(n, observations[key], allowed[n]) for n, key in keys.items()}
        talkers = [name for name in fed if name not in self.out and "inbox" in self.inputs]
        # What was said with the last move. A team with rounds is silent then.
        self.link.deliver({} if rounds else {n: fed[n]["inbox"][0, 0] for n in talkers}, places)
        for exchange in range(rounds):
            self.link.send({name: self.run(name, fed[name]) for name in talkers}, exchange)
            self.link.deliver({name: fed[name]["inbox"][0, exchange] for name in talkers}, places)
        results = {name: self.run(name, fed[name]) for name in fed}
        self.link.send({} if rounds else {name: results[name] for name in talkers}, 0)
        self.memories = {name: outputs.get("next_memory") for name, outputs in results.items()}
        return {keys[n]: self.action(n, own["move"][0], allowed[n]) for n, own in results.items()}

    def begin(self, name: str, observation, mask) -> dict:
        """One agent's inputs for a move, as a batch of one, with an empty inbox."""
        fed, agent = {}, self.agents[name]
        for key, port in self.inputs.items():
            fed[key] = np.zeros((1, *port["shape"]), port["type"])
            if port.get("distribution") and not self.greedy:
                fed[key][:] = getattr(self.rng, port["distribution"])(size=port["shape"])
        if observation is None:
            seen = {}
        elif "observation" in agent:
            seen = encoded(agent["observation"], observation)
        elif "image" in fed:  # a task of marl-comm, or format 1, has plain arrays
            seen = {"image": np.atleast_3d(observation)}
        else:
            seen = {"observation": np.ravel(observation)}
        if "mask" in fed and "action" in agent:
            seen["mask"] = allowed_moves(agent["action"]["parts"], mask)
        elif "mask" in fed:
            seen["mask"] = np.ones(fed["mask"].size) if mask is None else np.asarray(mask)
        for key, array in seen.items():  # agents that see less than others are padded with zeros
            fed[key][(0, *map(slice, array.shape))] = array
        if "agent" in fed:
            fed["agent"][0] = agent["index"]
        if self.memories.get(name) is not None:
            fed["memory"] = self.memories[name]
        return fed

    def run(self, name: str, fed: dict) -> dict:
        session = self.sessions[self.agents[name]["file"]]
        return dict(zip(self.about["outputs"], session.run(None, fed), strict=True))

    def action(self, name: str, move: np.ndarray, mask=None):
        """A move as the environment's own action. A task of marl-comm takes it as it is."""
        if not (form := self.agents[name].get("action")):
            return move
        return assembled(form.get("layout"), decoded(form["parts"], move, mask))


def encoded(form: dict, observation) -> dict[str, np.ndarray]:
    """An observation as the inputs "image" and "observation", or the one of them that it has."""
    if isinstance(observation, Mapping) and MASK in observation:  # though its space has no mask
        rest = [part for key, part in observation.items() if key != MASK]
        if not all(part["path"] and part["path"][0] in observation for part in form["parts"]):
            [observation] = rest
    frames, numbers = [], []
    for part in form["parts"]:
        if part["kind"] == "frame":
            frames.append(as_planes(part, at(part["path"], observation), form["image_size"]))
        else:
            numbers.append(as_numbers(part, observation))
    if "painted" in form:
        frames.append(painted(form, np.concatenate(numbers, dtype=float)))
        numbers = []
    both = {"image": frames, "observation": numbers}
    return {key: np.concatenate(parts, -1) for key, parts in both.items() if parts}


def at(path: list, value):
    return functools.reduce(operator.getitem, path, value)


def as_numbers(part: dict, whole) -> np.ndarray:
    value = at(part["path"], whole)
    if part["kind"] == "one_hot":
        digits = zip(np.ravel(value) - np.ravel(part["first"]), part["options"], strict=True)
        return np.concatenate([np.arange(count) == int(digit) for digit, count in digits])
    if part["kind"] == "text":
        codes = [part["characters"].index(character) for character in value]
        return np.array(codes + [len(part["characters"])] * (part["size"] - len(codes)))
    if part["kind"] == "one_of":
        row = np.concatenate([as_numbers(own, value[1]) for own in part["options"][value[0]]])
        return np.concatenate([[value[0]], row, row[:1].repeat(part["size"] - 1 - len(row))])
    if np.size(value) != part["size"]:
        raise ValueError(f"the team trained on {part['size']} numbers, and got {np.size(value)}")
    return np.asarray(value, part["type"]).ravel()


def as_planes(part: dict, frame, size: list[int]) -> np.ndarray:
    """A frame of any layout as bytes [height, width, channel], sampled at `size`."""
    frame, axis = np.asarray(frame), part["height_axis"]
    if part["scale"] is not None:
        frame = np.rint(np.clip(frame * part["scale"], 0, 255))
    frame = np.moveaxis(frame.astype(np.uint8), (axis, axis + 1), (0, 1))
    rows, columns = (np.arange(size[n]) * frame.shape[n] // size[n] for n in (0, 1))
    return frame[rows[:, None], columns].reshape(*size, -1)


def painted(form: dict, numbers: np.ndarray) -> np.ndarray:
    """The numbers as bytes in further channels, 16 to each, in every 4 x 4 patch."""
    low, high = np.array(form["painted"]["low"]), np.array(form["painted"]["high"])
    shares = 0.5 + 0.5 * numbers / (1 + np.abs(numbers))
    np.divide(numbers - low, high - low, out=shares, where=(high - low < 1e6) & (high > low))
    levels = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
    rows, columns = (np.arange(side) % 4 for side in form["image_size"])
    return np.resize(levels, (-(-len(levels) // 16), 4, 4)).transpose(1, 2, 0)[rows][:, columns]


def mask_of(observation, of_info):
    return observation.get(MASK, of_info) if isinstance(observation, Mapping) else of_info


def is_nested(mask) -> bool:
    listed = isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
    return listed or isinstance(mask, Mapping)


def joined(mask) -> np.ndarray:
    if not is_nested(mask):
        return np.ravel(mask)
    return np.concatenate(list(map(joined, mask.values() if isinstance(mask, Mapping) else mask)))


def allowed_options(parts: list[dict], mask) -> list[np.ndarray]:
    """For each choice in an action, the options that a mask allows."""
    choices = [part for part in parts if "options" in part]
    if is_nested(mask) and parts[0].get("path"):  # a mask for each part
        masks = [(own, at(own["path"], mask)) for own in choices]
        return [one for own, m in masks for one in allowed_options([own | {"path": []}], m)]
    counts = [count for part in choices for count in part["options"]]
    flat = np.ones(sum(counts)) if mask is None else joined(mask)
    if len(parts) == 1 and parts[0].get("bits") and len(flat) == len(counts):  # 2 leaves a bit free
        return [np.array([bit != 1, bit != 0]) for bit in flat]
    return np.split(flat.astype(bool), np.cumsum(counts)[:-1])


def allowed_moves(parts: list[dict], mask) -> np.ndarray:
    """The combinations of options that a mask allows; all of them if it allows none."""
    counts = [count for part in parts for count in part["options"]]
    if mask is not None and not is_nested(mask) and np.size(mask) == np.prod(counts) != sum(counts):
        allowed = np.ravel(mask).astype(bool)
    else:
        allowed = functools.reduce(np.multiply.outer, allowed_options(parts, mask)).ravel()
    return allowed if allowed.any() else ~allowed


def decoded(parts: list[dict], move: np.ndarray, mask) -> Iterator:
    """Each part of an action, from a move's number or from its axes."""
    counts = [count for part in parts for count in part.get("options", ())]
    digits = iter(np.unravel_index(move, counts)) if not np.ndim(move) else None
    masks = iter(allowed_options(parts, mask) if counts and not digits else ())
    for part in parts:
        if "options" not in part:
            low, high = (np.array(part[end], part.get("type", "f4")) for end in ("low", "high"))
            shares, move = (move[: low.size].reshape(low.shape) + 1) / 2, move[low.size :]
            yield np.clip(low + (high - low) * shares, low, high).astype(low.dtype)
            continue
        chosen = []
        for count in part["options"]:
            if digits:
                chosen.append(next(digits))
            else:  # a score for each option
                chosen.append(np.where(next(masks), move[:count], -np.inf).argmax())
                move = move[count:]
        first = np.array(part["first"], part.get("type"))
        yield (np.reshape(chosen, first.shape) + first).astype(first.dtype)[()]


def assembled(layout: dict | None, parts: Iterator):
    if layout is None:
        return next(parts)
    if "tuple" in layout:
        return tuple([assembled(own, parts) for own in layout["tuple"]])
    return {key: assembled(own, parts) for key, own in layout["dict"]}


class Link:
    """One episode's channel. Each `send` is followed by a `deliver`. Without `rng`, no faults."""

    def __init__(self, about: dict, rng: np.random.Generator | None) -> None:
        self.channel, self.agents, self.rng = about["channel"], about["agents"], rng
        self.teams = {name: team for team in about.get("hearing") or () for name in team}
        self.flying, self.calls = [], 0  # for each call, the messages by sender and address
        self.spent, self.down = Counter(), {}  # messages by sender; outages by listener and slot

    def send(self, outputs: dict, exchange: int) -> None:
        """Put in flight what the budget and the capacity let through, rounded to the bits."""
        channel, sent = self.channel, defaultdict(dict)
        for name, own in outputs.items():
            messages = own["messages"][0, exchange, : max(1, len(self.team(name)) - 1)]
            for address, message in enumerate(messages.clip(-1, 1)):
                if message[0] and self.spent[name] != channel["budget"]:
                    if channel["bits"]:
                        levels = 2 ** channel["bits"] - 1
                        steps = np.floor((message[1:].astype(float) + 1) / 2 * levels + 0.5)
                        message[1:] = steps / levels * 2 - 1
                    sent[name][address] = message
                    self.spent[name] += 1
        if channel["capacity"]:
            ties = (self.rng or np.random.default_rng(self.calls)).permutation(list(sent)).tolist()
            order = sorted(ties, key=lambda name: -outputs[name]["priority"][0, exchange])
            for place, name in enumerate(order):
                if len({*order[:place]} & {*self.team(name)}) >= channel["capacity"]:
                    del sent[name]
        self.flying.append(sent)
        self.calls += 1

    def deliver(self, inboxes: dict, places: dict) -> None:
        """Write what comes due into each listener's [slot, flag + message]."""
        if not self.calls:
            return
        channel = self.channel
        waits = len(self.flying) <= channel["delay"] * (1 + channel["rounds"])
        due = {} if waits else self.flying.pop(0)
        for name, inbox in inboxes.items():
            if (channel["radius"] or channel["nearest"]) and name not in places:
                raise ValueError(f"distances decide who hears whom; give {name}'s position")
            for slot, link in enumerate(self.slots(name, places)):
                message = due.get(link["from"], {}).get(link["address"])
                near = not channel["radius"] or gap(places, name, link["from"]) <= channel["radius"]
                if not self.drops((name, slot)) and near and message is not None:
                    inbox[slot] = message
            if self.rng and (heard := inbox[:, 0] > 0).any():
                inbox[heard, 1:] = self.garbled(inbox[heard, 1:])

    def team(self, name: str) -> list[str]:
        return self.teams.get(name) or [
            name,
            *(x["from"] for x in self.agents[name]["slots"] or ()),
        ]

    def slots(self, name: str, places: dict) -> list[dict]:
        """Who fills each of a listener's slots in this call, and from which address."""
        channel = self.channel
        if (fixed := self.agents[name]["slots"]) is not None:
            return fixed
        if name not in self.teams:
            raise ValueError("who hears whom changes in this task; fill the inboxes yourself")
        team, (move, call) = self.teams[name], divmod(self.calls - 1, 1 + channel["rounds"])
        turn = move * max(1, channel["rounds"]) + call
        if count := channel["nearest"]:
            mates = [mate for mate in team if mate != name and mate in places]
            mates = sorted(mates, key=lambda mate: gap(places, name, mate))[:count]
            mates = mates[turn % count :][:1] if channel["topology"] == "exponential" else mates
        else:  # the exponential topology
            ahead = 2 ** (turn % max(1, (len(team) - 1).bit_length()))
            mates = [team[(team.index(name) + ahead) % len(team)]] * (len(team) > 1)
        addresses = [[other for other in team if other != mate].index(name) for mate in mates]
        pairs = zip(mates, addresses, strict=True)
        return [{"from": mate, "address": n * channel["addressed"]} for mate, n in pairs]

    def drops(self, link: tuple) -> bool:
        """Losses are independent, or come in outages whose mean length is `burst`."""
        odds, burst = self.channel["loss"], self.channel["burst"]
        if not (self.rng and odds):
            return False
        if burst and odds < 1 and link in self.down:
            odds = 1 - 1 / burst if self.down[link] else odds / (1 - odds) / burst
        self.down[link] = self.rng.random() < odds
        return self.down[link]

    def garbled(self, heard: np.ndarray) -> np.ndarray:
        """The messages that reach one listener, after noise or flips, and jumbling."""
        channel, rng, count = self.channel, self.rng, len(heard)
        jumbled = rng.random((count, 1)) < channel["jumble"]
        if channel["vector"]:
            heard = heard + channel["noise"] * rng.standard_normal(heard.shape)
            return np.where(jumbled, heard.sum(0), heard).clip(-1, 1)
        words = heard.reshape(count, channel["length"], -1).argmax(-1)
        flipped = rng.random(words.shape) < channel["flip"]
        words = np.where(flipped, rng.integers(channel["symbols"], size=words.shape), words)
        others = (np.arange(count) + rng.integers(1, max(2, count), size=count)) % count
        words = np.where(jumbled, words[others], words)
        return (words[..., None] == np.arange(channel["symbols"])).reshape(count, -1)


def gap(places: dict, one: str, other: str) -> float:
    return np.linalg.norm(places[one] - places[other]) if other in places else np.inf


class Parallel:
    """A Gymnasium environment with PettingZoo's results by agent."""

    def __init__(self, env, about: dict) -> None:
        self.env, self.form, self.method = env, about["interface"], about["mask_method"]
        self.possible_agents = [name for team in about["hearing"] for name in team]
        if self.form == "tuple":
            self.possible_agents.sort(key=lambda name: int(name.rpartition("_")[2]))

    def reset(self, seed: int) -> tuple:
        return self.shown(*self.env.reset(seed=seed))

    def step(self, actions: dict) -> tuple:
        parts = tuple(actions.values())
        joint = {"single": parts[0], "tuple": parts, "dicts": actions}[self.form]
        observation, *results, info = self.env.step(joint)
        observations, infos = self.shown(observation, info)
        return observations, *map(self.each, results), infos

    def shown(self, observation, info: dict) -> tuple:
        if self.form == "dicts":
            self.agents = list(observation)
            return observation, info
        self.agents, mask = self.possible_agents, info.get(MASK)
        if mask is None and self.method and self.env.has_wrapper_attr(self.method):
            mask = self.env.get_wrapper_attr(self.method)()
        if self.form == "single":
            return {self.agents[0]: observation}, {self.agents[0]: info | {MASK: mask}}
        if mask is not None and np.isscalar(mask[0]):  # all joined end to end
            sizes = [np.sum(own.nvec if own.shape else own.n) for own in self.env.action_space]
            mask = np.split(np.asarray(mask), np.cumsum(sizes)[:-1])
        masks, places = self.each(mask), self.each(info.get("position"))
        return self.each(observation), {a: {MASK: masks[a], "position": places[a]} for a in masks}

    def each(self, result) -> dict:
        if isinstance(result, Mapping) and self.form == "dicts":
            return result
        listed = isinstance(result, tuple | list | Mapping) or np.ndim(result)
        own = self.form == "tuple" and listed and len(result) == len(self.agents)
        return {agent: result[n] if own else result for n, agent in enumerate(self.agents)}


def play_episode(team: ExportedTeam, env, seed: int) -> float:
    """The agents' mean return, less what their messages cost."""
    observations, infos = env.reset(seed=seed)
    team.reset()
    total, steps, out, places = 0.0, 0, set(), {}
    while set(env.agents) - out and steps != team.about.get("max_cycles"):
        acting = [name for name in env.agents if name not in out]
        given = {name: infos.get(name) or {} for name in env.agents}
        places |= {a: given[a]["position"] for a in acting if given[a].get("position") is not None}
        masks = {name: info.get(MASK) for name, info in given.items()}
        actions = team.act({name: observations.get(name) for name in given}, masks, places, out)
        observations, rewards, terminated, truncated, infos = env.step(actions)
        total, steps = total + sum(np.sum(reward) for reward in rewards.values()), steps + 1
        if terminated.get("__all__") or truncated.get("__all__"):
            break
        ended = {a: terminated.get(a) or truncated.get(a) for a in {*terminated, *truncated}}
        out = {name for name in env.agents if np.all(ended.get(name, name in out))}
        # An agent whose time is up is heard once more, from where it stopped.
        cut = [a for a in acting if a in places and truncated.get(a) and not terminated.get(a)]
        places = {name: (infos.get(name) or {}).get("position", places[name]) for name in cut}
    cost = team.about["channel"]["cost"] * team.link.spent.total()
    return float(total - cost) / len(env.possible_agents)


def mean_return(team: ExportedTeam, env, episodes: int = 100) -> float:
    if team.about.get("interface", "parallel") != "parallel":
        env = Parallel(env, team.about)
    return sum(play_episode(team, env, seed) for seed in range(episodes)) / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("export", help="The folder that marl-comm export wrote")
    parser.add_argument("environment", metavar="FILE.py:NAME", help="What makes the environment")
    args = parser.parse_args()
    team, (file, _, maker) = ExportedTeam(args.export), args.environment.rpartition(":")
    game = runpy.run_path(file)[maker](**team.about.get("options", {}))
    print(f"return {mean_return(team, game):.3f}")
    game.close()
