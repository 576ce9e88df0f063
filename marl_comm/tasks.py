"""All that a task of your own needs. docs/own-tasks.md is the guide."""

from marl_comm.core import scene as draw
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import chance, normal, randint, random, uniform
from marl_comm.core.jit.rows import put, put_one_hot, put_pair, read_one_hot
from marl_comm.core.level_replay import LevelPool
from marl_comm.core.support.settings import setting
from marl_comm.core.support.task_errors import TaskError, TaskWarning
from marl_comm.core.task import Record, Rules, Script, Sight, Task, TaskOptions

__all__ = [
    "LevelPool",
    "Record",
    "Rules",
    "Script",
    "Sight",
    "Task",
    "TaskError",
    "TaskOptions",
    "TaskWarning",
    "chance",
    "draw",
    "normal",
    "put",
    "put_one_hot",
    "put_pair",
    "randint",
    "random",
    "read_one_hot",
    "rule",
    "setting",
    "uniform",
]
