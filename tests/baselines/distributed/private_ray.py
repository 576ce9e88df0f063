"""The `ray` command, with nodes of one core that talk to nothing outside and last until ended."""

import json
import sys

from ray._private import ray_constants, services
from ray.scripts.scripts import main

from marl_comm.baselines.distributed.session import PRIVATE_NODE, private_ray

if sys.argv[1] == "start":
    sys.argv += ["--block", "--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"]
    sys.argv += ["--resources", json.dumps(PRIVATE_NODE["resources"])]
with private_ray():
    if "--address" in sys.argv:  # Ray lets a node join only where it may also leave loopback
        ray_constants.ENABLE_RAY_CLUSTER = True
        services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
    main()
