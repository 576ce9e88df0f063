"""The network `planning`: in play, each agent tries futures in its own copy of the world.

`model` is that copy, and `belief` builds it from what the agent has seen and heard. `search` finds
a plan in it. A `seat` follows the plan with a copy of itself. Beside others, it is only a `guide`,
until a stall makes the agent go `solo`.

Two copies find the same plan, since the situation seeds the search. As a guide, a plan says which
diamond is next, and forbids a fall that would come too early.
"""

from marl_comm.baselines.geo.planning import network  # noqa: F401
