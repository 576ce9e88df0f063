"""Our ids in Gymnasium's and PettingZoo's registries, as "marl_comm/<id>"."""

import gymnasium
import pettingzoo

from marl_comm.envs import registry


def register_all() -> None:
    """Register every task, and from now on those that `register_task` adds."""
    for task_id in registry.task_ids():
        _register(task_id)
    registry.on_register.append(_register)


def _register(task_id: str) -> None:
    name, keywords = f"marl_comm/{task_id}", {"task_id": task_id}
    gymnasium.register(
        name,
        entry_point="marl_comm.adapters.gym:gym_env",
        vector_entry_point="marl_comm.adapters.vector:vector_env",
        kwargs=keywords,
        disable_env_checker=True,  # it warns of per-agent rewards, and the tests run the full one
    )
    if hasattr(pettingzoo, "register"):  # from version 1.27
        home = "marl_comm.adapters.parallel"
        pettingzoo.register("parallel", name, f"{home}:parallel_env", kwargs=keywords)
        pettingzoo.register("aec", name, f"{home}:aec_env", kwargs=keywords)
