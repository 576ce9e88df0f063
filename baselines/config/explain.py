"""What `train --check` prints: each value of a plan, and where it came from."""

from marl_comm.baselines.config.catalog import ASKABLE, SHAPE
from marl_comm.baselines.config.compose import unused_settings
from marl_comm.baselines.config.draft import BASELINE, PARTNER, START
from marl_comm.baselines.config.plan import Plan, as_flag

_SECTIONS = ("Experiment", "Method", "Training aids", "Run")
_WIDEST_VALUE = 24  # columns; a longer value pushes its source along


def explain(plan: Plan) -> str:
    """A line for each value, under the headings Experiment, Method, Training aids and Run."""
    values = plan.flat()
    if values["max_cycles"] is None and (task := plan.env.make_task()):
        values["max_cycles"] = task.max_cycles
    unused = unused_settings(plan.config.as_dict())
    texts = {name: as_flag(value) for name, value in values.items() if name not in unused}
    names, width = max(map(len, texts)), min(_WIDEST_VALUE, max(map(len, texts.values())))
    sections: dict[str, list[str]] = {title: [] for title in _SECTIONS}
    for name, text in texts.items():
        line = f"  {name:<{names}}  {text:<{width}}  {_source(plan, name)}"
        sections[_section(plan, name)].append(line)
    return "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items() if lines)


def taken_over(plan: Plan) -> list[str]:
    """The experiment's values that are its start's, where the task alone would give others."""
    return [
        f"{name} = {as_flag(value)}"
        for name, value in plan.flat().items()
        if plan.sources.get(name) == START
        and name != "task"
        and _section(plan, name) == "Experiment"
    ]


def _section(plan: Plan, name: str) -> str:
    table, _, field = name.partition(".")
    if name in ("seed", "init"):
        return "Run"
    if table == "task" and field in plan.env.unaided():
        return "Training aids"
    of_experiment = table in ("task", "max_cycles", "partner", "channel")
    return (
        "Experiment" if of_experiment and not (table == "channel" and field in SHAPE) else "Method"
    )


def _source(plan: Plan, name: str) -> str:
    source = plan.sources.get(name, "run.json")
    askers = {BASELINE: plan.algo, PARTNER: "a partner", START: "init"}
    if name in [f"channel.{field}" for field in ASKABLE] and source in askers:
        return f"asked for by {askers[source]}"
    return source
