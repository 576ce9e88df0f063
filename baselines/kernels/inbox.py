"""Attention over an inbox's slots, and the way of their gradients back to the speakers."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from marl_comm.baselines.kernels.support import exp, kernel


class Attend(torch.autograd.Function):
    """From [..., slot, flag + key + value] and a query [..., key] to [..., flag + value].

    With a query of no columns, that is the mean of the slots that hold a message.
    """

    @staticmethod
    def forward(ctx: Any, inbox: Tensor, query: Tensor) -> Tensor:
        rows = math.prod(inbox.shape[:-2])
        slots, queries = (
            _array(inbox, rows, *inbox.shape[-2:]),
            _array(query, rows, query.shape[-1]),
        )
        heard = np.zeros((len(slots), inbox.shape[-1] - query.shape[-1]), np.float32)
        weights = np.zeros(slots.shape[:2], np.float32)
        _attend_kernel(slots, queries, weights, heard)
        ctx.held, ctx.shapes = (slots, queries, weights), (inbox.shape, query.shape)
        return torch.from_numpy(heard).view(*inbox.shape[:-2], heard.shape[1])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor, ...]:
        gradients = [np.zeros_like(array) for array in ctx.held[:2]]
        _attend_back_kernel(*ctx.held, _array(given, -1, given.shape[-1]), *gradients)
        return tuple(
            torch.from_numpy(g).view(s) for g, s in zip(gradients, ctx.shapes, strict=True)
        )


def to_senders(of_slot: Tensor, origin: Tensor) -> Tensor:
    """Add the gradients [..., agent, slot, flag + width] of each sender: [..., agent, width]."""
    *leading, agents, slots, columns = of_slot.shape
    total = np.zeros((*leading, agents, columns - 1), np.float32)
    links = _array(origin.int(), -1, agents * slots)
    _route_kernel(
        _array(of_slot, *links.shape, columns), links, total.reshape(-1, agents, columns - 1)
    )
    return torch.from_numpy(total)


def _array(tensor: Tensor, *shape: int) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True)).reshape(shape)


@kernel
def _attend_kernel(
    inbox: np.ndarray, query: np.ndarray, weights: np.ndarray, heard: np.ndarray
) -> None:
    keys, scale = query.shape[1], np.float32(1 / math.sqrt(max(1, query.shape[1])))
    for row in range(len(inbox)):
        top, total = np.float32(-np.inf), np.float32(0)
        for slot in range(inbox.shape[1]):
            if inbox[row, slot, 0] != 0:
                match = np.float32(0)
                for key in range(keys):
                    match += inbox[row, slot, 1 + key] * query[row, key]
                weights[row, slot] = match * scale
                top = max(top, weights[row, slot])
        for slot in range(inbox.shape[1]):
            if inbox[row, slot, 0] != 0:
                weights[row, slot] = exp(weights[row, slot] - top)
                total += weights[row, slot]
        for slot in range(inbox.shape[1]):
            if inbox[row, slot, 0] != 0:
                weights[row, slot] /= total
                heard[row, 0] += weights[row, slot] * inbox[row, slot, 0]
                for value in range(1, heard.shape[1]):
                    heard[row, value] += weights[row, slot] * inbox[row, slot, keys + value]


@kernel
def _attend_back_kernel(
    inbox: np.ndarray,
    query: np.ndarray,
    weights: np.ndarray,
    given: np.ndarray,
    of_inbox: np.ndarray,
    of_query: np.ndarray,
) -> None:
    """Flags and empty slots get no gradient, since no speaker would be given it."""
    keys, scale = query.shape[1], np.float32(1 / math.sqrt(max(1, query.shape[1])))
    for row in range(len(inbox)):
        mean = np.float32(0)
        for slot in range(inbox.shape[1]):
            if weights[row, slot] != 0:
                worth = given[row, 0] * inbox[row, slot, 0]
                for value in range(1, given.shape[1]):
                    worth += given[row, value] * inbox[row, slot, keys + value]
                    of_inbox[row, slot, keys + value] = weights[row, slot] * given[row, value]
                of_inbox[row, slot, 0] = worth  # only until the mean is known
                mean += weights[row, slot] * worth
        for slot in range(inbox.shape[1]):
            if weights[row, slot] != 0:
                of_match = weights[row, slot] * (of_inbox[row, slot, 0] - mean) * scale
                of_inbox[row, slot, 0] = 0
                for key in range(keys):
                    of_inbox[row, slot, 1 + key] = of_match * query[row, key]
                    of_query[row, key] += of_match * inbox[row, slot, 1 + key]


@kernel
def _route_kernel(of_link: np.ndarray, origin: np.ndarray, total: np.ndarray) -> None:
    for world in range(len(origin)):
        for link in range(origin.shape[1]):
            sender = origin[world, link]
            if 0 <= sender < total.shape[1]:
                for column in range(total.shape[2]):
                    total[world, sender, column] += of_link[world, link, 1 + column]
