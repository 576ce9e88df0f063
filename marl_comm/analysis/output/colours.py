"""Each method's colour and marker.

A colour follows from the method alone, so it is the same in every figure. Within a figure no two
teams share a marker, which tells them apart without colour.
"""

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb, to_hex, to_rgb

from marl_comm.analysis.output.labels import plain_word, words_of
from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.runs.naming import SILENT
from marl_comm.core.chart_look import INK, SHAPES, hue, marker

_USUAL_RIVAL = "mappo"
# The most compared have Okabe and Ito's hues.
_FIRST = (_USUAL_RIVAL, "commnet", "tarmac", "ic3net", "dial", "a3c3")
_COLOURS = {name: hue(index) for index, name in enumerate(_FIRST)} | {
    "magic": "#882255",
    "qmix": "#332288",
    "ippo": "#999933",
    "schednet": "#8c564b",
    "commformer": "#9467bd",
    "cacom": "#1b5e20",
    "aecomm": "#e7298a",
    "expocomm": "#17becf",
    "ndq": "#66c21e",
    "maic": "#c1121f",
    "masia": "#5c6f7c",
    "dqn": "#fa8072",
    "impala": "#7f8cff",
    "a3c": "#c49c6b",
    "scripted": INK,
}
_APART = 0.4  # in RGB: a variant from its method, and either from the usual rival
# Hues that look evenly spaced. HSV gives far more of its circle to greens than the eye does.
_HUES = (0, 0.07, 0.17, 0.36, 0.48, 0.59, 0.73, 0.88, 1)
_LIGHTEST = 0.62  # as a grey, on white


def team_series(labels: Sequence[str]) -> list[dict[str, Any]]:
    """For the teams of one figure, the keywords of each one's line."""
    keys = _keys(labels)
    free, markers = list(range(max(len(keys), SHAPES))), {}
    for key in sorted(keys, key=lambda key: (key[0] not in _COLOURS, len(key), _number(key))):
        filled = [index for index in free if index < SHAPES]
        markers[key] = min(filled, key=lambda x: (x - _number(key)) % SHAPES) if filled else free[0]
        free.remove(markers[key])
    return [{"color": _colour(key)} | marker(markers[key]) for key in keys]


def _keys(labels: Sequence[str]) -> list[tuple[str, ...]]:
    """A method is a baseline and its settings. Other words count where nothing else differs."""
    of_method = {*all_settings(), SILENT} - {"steps"}
    each = [[plain_word(word) for word in words_of(label)] for label in labels]
    methods = [
        (name, *sorted(word for word in rest if word.partition("=")[0] in of_method))
        for name, *rest in each
    ]
    keys: list[tuple[str, ...]] = []
    for method, words in zip(methods, each, strict=True):
        fellows = [set(own) for own, other in zip(each, methods, strict=True) if other == method]
        key = (method[0], *sorted({*method[1:], *set(words) - set.intersection(*fellows)}))
        while key in keys:
            key += ("another",)
        keys.append(key)
    return keys


def _number(key: tuple[str, ...]) -> int:
    if len(key) == 1 and key[0] in _COLOURS:
        return list(_COLOURS).index(key[0])
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:4])


def _colour(key: tuple[str, ...]) -> str:
    if len(key) == 1 and key[0] in _COLOURS:
        return _COLOURS[key[0]]
    rivals = [_COLOURS[_USUAL_RIVAL], *([_colour(key[:1])] if key[1:] else [])]
    for attempt in itertools.count():
        digest = hashlib.sha256(repr((key, attempt)).encode()).digest()
        turn, saturation, value = np.array([*digest[:3]]) / 255
        tone = np.interp(turn, np.linspace(0, 1, len(_HUES)), _HUES)
        rgb = hsv_to_rgb((tone, 0.5 + 0.5 * saturation, 0.5 + 0.45 * value))
        nearest = min(np.linalg.norm(rgb - to_rgb(rival)) for rival in rivals)
        if nearest >= _APART and rgb @ (0.299, 0.587, 0.114) <= _LIGHTEST:
            break
    return to_hex(tuple(rgb))
