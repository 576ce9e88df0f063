"""One whole picture: the world with its messages, a header, and the side panel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pygame

from marl_comm.core.scene import INK, MIST, WHITE, YELLOW, Anchor, Rect, Scene, Text
from marl_comm.core.worlds import Worlds
from marl_comm.viewer.bubbles import draw_talk
from marl_comm.viewer.draw import Canvas, paint, shorten, text_width
from marl_comm.viewer.panel import Legend, Panel, draw_key
from marl_comm.viewer.pointers import draw_pointers
from marl_comm.viewer.talk import Transcript

_PANEL_EMS = 18
_NARROWEST_WITH_PANEL = 480  # pixels


@dataclass
class Captions:
    """The words around the world."""

    status: str = ""
    badges: list[str] = field(default_factory=list)  # states that should catch the eye
    notice: str = ""  # under the world: how the episode ended, or whose turn it is
    keys: Sequence[tuple[str, str]] = ()  # along the bottom, each with what it does
    legends: Sequence[Legend] = ()  # in the panel


def draw_bare(surface: pygame.Surface, worlds: Worlds, transcript: Transcript) -> None:
    """The transcript's world with its messages, over the whole surface."""
    scene = worlds.scene(transcript.env, transcript.agent)
    surface.fill(scene.background)
    em = max(10, min(surface.get_size()) / 24)
    _draw_world(surface, surface.get_rect(), scene, worlds, transcript, em)


def draw_full(
    surface: pygame.Surface, worlds: Worlds, transcript: Transcript, captions: Captions
) -> Canvas:
    """World 0 under a header, beside the panel of messages and keys. Returns the scene's canvas."""
    width, height = surface.get_size()
    em = round(min(max(min(width / 68, height / 36), 11), 30))
    wanted = worlds.spec.channel.on or captions.legends
    side = _PANEL_EMS * em if wanted and width >= _NARROWEST_WITH_PANEL else 0
    top, foot = round(2.6 * em), round(2.2 * em) if captions.keys else 0
    stage = pygame.Rect(0, top, width - side, max(1, height - top - foot))
    scene = worlds.scene(0, transcript.agent)

    surface.fill(MIST, stage)
    above_notice = pygame.Rect(stage.topleft, (stage.width, max(1, stage.height - 2 * em)))
    placed = _draw_world(surface, above_notice, scene, worlds, transcript, 1.15 * em)
    canvas = Canvas(surface)
    _draw_header(canvas, pygame.Rect(0, 0, width, top), worlds.spec.name, captions, em)
    if captions.notice:
        _draw_notice(canvas, stage, captions.notice, em)
    if side:
        panel = Panel(canvas, pygame.Rect(stage.right, top, side, stage.height), em)
        panel.draw(worlds.spec, scene.anchors, transcript, captions.legends)
    if foot:
        _draw_footer(canvas, pygame.Rect(0, stage.bottom, width, foot), captions.keys, em)
    return placed


def _draw_world(
    surface: pygame.Surface,
    area: pygame.Rect,
    scene: Scene,
    worlds: Worlds,
    transcript: Transcript,
    em: float,
) -> Canvas:
    placed = paint(surface, scene, area)
    anchors = {
        agent: Anchor(*placed.pixel(at.x, at.y), float(at.radius) * placed.scale, at.colour)
        for agent, at in scene.anchors.items()
    }
    surface.set_clip(area)
    labels = (_label(placed, shape) for shape in scene.shapes if isinstance(shape, Text))
    pointers = [(said.sender, said.place, said.arrived) for said in transcript.now if said.place]
    draw_pointers(placed, anchors, pointers, sorted(transcript.earlier_places()), em)
    others = [said for said in transcript.now if not said.place]
    draw_talk(Canvas(surface), anchors, others, worlds.spec.agents, em, labels)
    surface.set_clip(None)
    return placed


def _label(placed: Canvas, text: Text) -> pygame.FRect:
    """About the box that a scene's text takes."""
    size = float(text.size) * placed.scale
    box = pygame.FRect(0, 0, 0.55 * size * len(text.text), size)
    box.center = placed.pixel(text.x, text.y)
    return box


def _draw_header(canvas: Canvas, bar: pygame.Rect, name: str, captions: Captions, em: int) -> None:
    canvas.surface.fill(INK, bar)
    right, y = bar.right - 0.6 * em, bar.centery
    for badge in reversed(captions.badges):
        width = text_width(badge, 0.9 * em) + 1.2 * em
        canvas.draw(Rect(right - width, y - 0.8 * em, width, 1.6 * em, YELLOW, 0.8 * em))
        canvas.write(right - width + 0.6 * em, y, badge, 0.9 * em)
        right -= width + 0.5 * em
    x = canvas.write(em, y, shorten(name, 1.15 * em, 0.5 * right), 1.15 * em, WHITE) + 1.5 * em
    canvas.write(x, y, shorten(captions.status, em, right - x), em, MIST)


def _draw_footer(
    canvas: Canvas, bar: pygame.Rect, keys: Sequence[tuple[str, str]], em: int
) -> None:
    canvas.surface.fill(INK, bar)
    x, size = float(em), 0.85 * em
    for key, effect in keys:
        x = draw_key(canvas, x, bar.centery, key, size) + 0.4 * size
        x = canvas.write(x, bar.centery, effect, size, MIST) + 1.2 * size


def _draw_notice(canvas: Canvas, stage: pygame.Rect, notice: str, em: int) -> None:
    notice = shorten(notice, em, stage.width - 2 * em)
    canvas.draw(Text(stage.centerx, stage.bottom - em, notice, em))
