"""Options that change training and never scoring."""

from marl_comm.baselines.config.environment import env_config

AIDS = {"curriculum": 0.5, "curriculum_levels": 4, "curriculum_slack": 9}


def test_the_aids_are_told_from_the_other_options():
    env = env_config("geo_any-v0", AIDS | {"levels": 8}).spelt_out()
    assert env.aids() == AIDS
    assert env.without_aids() == env_config("geo_any-v0", {"levels": 8}).spelt_out()
    assert env.without_aids().aids() == {}


def test_a_mix_has_aids_and_an_outside_environment_has_none():
    mix = env_config("geo_lift-v0+geo_dome-v0", {"curriculum": 0.5})
    assert (mix.aids(), mix.without_aids().aids()) == ({"curriculum": 0.5}, {})
    outside = env_config("theirs:parallel_env", {"curriculum": 0.5})
    assert (outside.aids(), outside.without_aids()) == ({}, outside)
