"""A Ray cluster of two one-core nodes. Prints its address, and lasts until its input ends."""

import sys

from ray.cluster_utils import Cluster

from marl_comm.baselines.distributed.session import PRIVATE_NODE, private_ray

with private_ray():
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, **PRIVATE_NODE)
    print("address", cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
