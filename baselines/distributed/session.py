"""Starting Ray for one run, or joining a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import RayError

# Looking for accelerators would ask a cloud's metadata service about them.
PRIVATE_NODE: dict[str, Any] = {"include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}

_CONNECT_SECONDS = 5
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    "RAY_worker_niceness": "0",  # by default, any other busy program would starve the workers
    "OMP_NUM_THREADS": "1",
}
PRIVATE_PATCHES = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
    "ray._private.node.Node.start_api_server": lambda *_, **__: None,
}
"""Every use of Ray's private parts. Ray reads the first as it is imported. And without a dashboard
it still starts that server's process, which reports usage and probes metadata addresses."""


@contextmanager
def ray_session(address: str | None, cores: int = 0) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray with `cores` that ends with the block.

    A session that the caller has opened already is used as it is, and left open.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray replaces this handler
            handler = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
            stack.callback(signal.signal, signal.SIGTERM, handler)
        stack.callback(ray.shutdown)
        if address is None:
            stack.enter_context(private_ray())
            ray.init("local", num_cpus=cores, **PRIVATE_NODE, **_QUIET)
        else:
            _join(address)
        yield


def private_ray() -> AbstractContextManager[object]:
    """Within this, Ray's nodes listen on loopback alone and talk to nothing outside."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _PRIVATE))
        for target, value in PRIVATE_PATCHES.items():
            try:
                stack.enter_context(patch(target, value))
            except (AttributeError, ImportError):  # there is no public way, and no safe one without
                raise ValueError(
                    f"Ray {ray.__version__} has no {target}, so it cannot be kept off the network; "
                    "install the version in constraints.txt, or start a cluster and name it"
                ) from None
        return stack.pop_all()


def cluster_cores() -> int:
    """The cores of the nodes that are up."""
    return int(ray.cluster_resources().get("CPU", 0))


def last_line(error: BaseException) -> str:
    """Ray's messages hold whole tracebacks, which end with the cause."""
    return str(error).strip().rpartition("\n")[2].strip() or type(error).__name__


def check_address(address: str) -> None:
    """Refuse one at which nothing answers."""
    host, _, port = address.rpartition(":")
    if address != "auto":
        if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise ValueError(f"a Ray address is HOST:PORT or auto, not {address!r}")
        try:  # Ray itself would go on trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except OSError as error:
            raise ConnectionError(
                f"no Ray cluster answers at {address} ({error.strerror or error}); "
                "give the address that `ray start --head` printed"
            ) from None


def _join(address: str) -> None:
    check_address(address)
    try:
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, RayError) as error:
        if "token" in str(error).lower():
            raise ConnectionError(
                f"the Ray cluster at {address} and this machine do not share a token; copy the "
                "head node's ~/.ray/auth_token here, and set RAY_AUTH_MODE as it is there"
            ) from error
        raise ConnectionError(
            f"cannot join the Ray cluster at {address}: {last_line(error)}; run this on one of "
            "its nodes, with the same Python and Ray"
        ) from error
