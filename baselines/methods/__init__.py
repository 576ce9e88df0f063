"""Published ways of talking, each written with `marl_comm.parts` alone, as a user's would be."""

from marl_comm.baselines.methods import (  # noqa: F401
    cacl,
    cacom,
    commformer,
    commnet,
    ddcl,
    expocomm,
    magic,
    maic,
    masia,
    ndq,
    schednet,
    tarmac,
)
