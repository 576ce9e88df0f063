"""The level editor of `marl-comm edit`."""
