"""DINOv2 features of an aerial image, encoded in overlapping windows and cached."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load, save
from torch import Tensor

from ringmatch.data.cache import content_key, read_entry, write_entry
from ringmatch.geo.aerial import Aerial
from ringmatch.geo.frames import Box, Grid
from ringmatch.models.aerial_head import AerialHead
from ringmatch.models.backbone import PATCH_PX, Backbone
from ringmatch.models.device import best_device, fast_arithmetic
from ringmatch.models.heads import shipped_aerial_head
from ringmatch.progress import track
from ringmatch.scoring.images import as_tensor, blurred, toned, unit_length

TOKEN_M = 3.5
WINDOW_TOKENS = 18
STRIDE_TOKENS = 12
MATCH_BLOCK = 10  # later blocks tell the two views apart more than they tell places apart
WINDOW_MEAN_SHARE = 0.5  # part of a window's mean is its style, and part is what it shows
CONTEXT_M = 12.0
GROUP_WINDOWS = 4
RECENT_WINDOWS = 128  # 64 MB, and 480 m square
# A thorough reading also shows the head each window in these ways. Each undoes itself.
ORIENTATIONS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda pictures: pictures.flip(2, 3),
    lambda pictures: pictures.mT,
    lambda pictures: pictures.flip(2),
)
Picture = tuple[np.ndarray, np.ndarray]  # RGB, and where it is valid


@dataclass(frozen=True)
class Window:
    row: int
    column: int
    tokens: Tensor  # channels x rows x columns
    valid: Tensor  # rows x columns: whether a token has imagery
    shares: Tensor | None = None  # what a head reads there: classes x finer rows x finer columns


@dataclass(frozen=True)
class _Readers:
    backbone: Backbone
    head: AerialHead | None
    thorough: bool


# A survey's next photo, and a search's rings, need mostly the same windows again.
_recent: dict[tuple[weakref.ref[Aerial], _Readers, range, range], Window] = {}


@dataclass(frozen=True, eq=False)
class Field:
    """Features on a grid, zero where there is no imagery."""

    features: Tensor
    valid: Tensor
    grid: Grid


def windows(
    aerial: Aerial,
    grid: Grid,
    backbone: Backbone,
    head: AerialHead | None = None,
    thorough: bool = False,
) -> Iterator[Window]:
    """The windows that touch a grid of tokens, placed on it.

    They lie on a lattice fixed to the image, so that searches which overlap share their work.
    The shipped head reads them by default, so that rings need no second encoding.
    """
    readers = _Readers(backbone, head or shipped_aerial_head(backbone), thorough)
    image = Grid.covering(aerial.box.padded(-TOKEN_M / 2), TOKEN_M)
    left, top = map(round, image.to_cells(grid.west_m, grid.north_m))
    rows, columns = _spans(image.rows), _spans(image.columns)
    wanted = _touching(columns, left, grid.columns)
    # Each group is always read whole: resampling another extent rounds some pixels differently,
    # and the cache would miss.
    groups = [columns[at : at + GROUP_WINDOWS] for at in range(0, len(columns), GROUP_WINDOWS)]
    groups = [group for group in groups if set(group) & set(wanted)]
    strips = list(product(_touching(rows, top, grid.rows), groups))
    for row, group in track(strips, "Encoding the aerial image"):
        keys = {
            column: (weakref.ref(aerial), readers, row, column)
            for column in group
            if column in wanted
        }
        found = {column: kept for column, key in keys.items() if (kept := _recent.pop(key, None))}
        if missing := keys.keys() - found.keys():
            found |= _read_windows(aerial, image, row, group, missing, readers)
        for column in sorted(found, key=group.index):
            window = _recent[keys[column]] = found[column]
            yield replace(window, row=window.row - top, column=window.column - left)
        for oldest in list(_recent)[:-RECENT_WINDOWS]:
            _recent.pop(oldest, None)


def _read_windows(
    aerial: Aerial,
    image: Grid,
    row: range,
    group: list[range],
    columns: set[range],
    readers: _Readers,
) -> dict[range, Window]:
    """Those of these columns that have imagery, placed on the image's own grid."""
    pictures = zip(group, _pictures(aerial, image, row, group), strict=True)
    parts = {column: part for column, part in pictures if column in columns and part[1].any()}
    found = {}
    for (column, (_, seen)), read in zip(
        parts.items(), _encode([*parts.values()], readers), strict=True
    ):
        tokens = read["tokens"].to(readers.backbone.device, torch.float32).permute(2, 0, 1)
        has_imagery = F.avg_pool2d(torch.tensor(seen)[None].to(tokens), PATCH_PX)[0] > 0.5
        shares = read["shares"].to(tokens) / 255 if readers.head else None
        found[column] = Window(row.start, column.start, tokens, has_imagery, shares)
    return found


def _pictures(aerial: Aerial, image: Grid, row: range, columns: list[range]) -> list[Picture]:
    """Some windows of one row, in one read."""
    first, last = columns[0].start, columns[-1].stop
    west_m, north_m = image.to_local(float(first), float(row.start))
    size = (len(row) * PATCH_PX, (last - first) * PATCH_PX)
    rgb, valid = aerial.read(Grid(west_m, north_m, TOKEN_M / PATCH_PX, *size))
    cuts = (
        slice((each.start - first) * PATCH_PX, (each.stop - first) * PATCH_PX) for each in columns
    )
    return [(rgb[:, cut], valid[:, cut]) for cut in cuts]


def blend(parts: Iterator[Window] | list[Window], grid: Grid, channels: int) -> Field:
    """Join windows, trusting each most at its centre."""
    margin, device = WINDOW_TOKENS * round(TOKEN_M / grid.cell_m), best_device()
    total = torch.zeros(channels + 1, *np.add(grid.shape, 2 * margin), device=device)
    for window in parts:
        down, across = (_tent(count).to(device) for count in window.valid.shape)
        weight = down[:, None] * across * window.valid
        top, left = window.row + margin, window.column + margin
        covered = total[:, top : top + len(down), left : left + len(across)]
        covered += torch.cat([window.tokens * weight, weight[None]])
    total = total[:, margin:-margin, margin:-margin]
    return Field(total[:-1] / total[-1].clamp(min=1e-6), total[-1] > 0, grid)


def token_field(aerial: Aerial, box: Box, backbone: Backbone) -> Field:
    """The backbone's own tokens over a box."""
    grid = Grid.covering(box, TOKEN_M)
    return blend(windows(aerial, grid, backbone), grid, backbone.channels)


def unbiased(window: Window, basis: Tensor, position_bias: Tensor) -> Window:
    """A window's tokens along `basis`, less what their place in it and its style add."""
    tokens = torch.einsum("kc,crw->krw", basis, window.tokens)
    tokens = tokens - F.interpolate(position_bias[None], window.valid.shape, mode="bilinear")[0]
    mean = (tokens * window.valid).sum((1, 2), keepdim=True) / window.valid.sum().clamp(min=1)
    return Window(window.row, window.column, tokens - WINDOW_MEAN_SHARE * mean, window.valid)


def contrasted(field: Field) -> Field:
    """How each token differs from its surroundings, at unit length, so busy texture cannot win."""
    sigma, valid = CONTEXT_M / TOKEN_M, field.valid[None].float()
    context = blurred(field.features, sigma) / blurred(valid, sigma).clamp(min=1e-6)
    return Field(unit_length(field.features - context) * valid, field.valid, field.grid)


def _spans(total: int) -> list[range]:
    """The windows along one axis of an image, in tokens."""
    size = min(WINDOW_TOKENS, total)
    return [range(at, at + size) for at in (*range(0, total - size, STRIDE_TOKENS), total - size)]


def _touching(spans: list[range], first: int, count: int) -> list[range]:
    """Those that some of `count` tokens from `first` lie well inside."""
    rim = (WINDOW_TOKENS - STRIDE_TOKENS) // 2
    return [
        span
        for span in spans
        if span.start + rim * (span != spans[0]) < first + count
        and span.stop - rim * (span != spans[-1]) > first
    ]


def _tent(count: int) -> Tensor:
    centres = torch.arange(count) + 0.5
    return torch.minimum(centres, count - centres)


def _encode(parts: list[Picture], readers: _Readers) -> list[dict[str, Tensor]]:
    """For pictures of one size: their tokens, and the head's shares as bytes."""
    backbone, head = readers.backbone, readers.head
    names = [backbone.fingerprint, f"block {MATCH_BLOCK}", head.fingerprint if head else "no head"]
    names += ["thorough"] * readers.thorough
    keys = [content_key(*names, *part) for part in parts]
    stored = {key: content for key in keys if (content := read_entry(key))}
    missing = {key: part for key, part in zip(keys, parts, strict=True) if key not in stored}
    if missing:
        batch = [toned(as_tensor(rgb), torch.tensor(valid)) for rgb, valid in missing.values()]
        pictures = torch.stack(batch).to(backbone.device)
        tokens, *for_head = backbone.blocks(pictures, (MATCH_BLOCK, *(head.blocks if head else ())))
        read = {"tokens": tokens.permute(0, 2, 3, 1).half()}
        if head:
            logits = [_logits(head, for_head, pictures)]
            for oriented in ORIENTATIONS if readers.thorough else ():
                view = oriented(pictures)
                logits.append(oriented(_logits(head, backbone.blocks(view, head.blocks), view)))
            read["shares"] = (255 * torch.stack(logits).mean(0).sigmoid()).round().byte()
        for index, key in enumerate(missing):
            stored[key] = save({name: read[name][index].cpu().contiguous() for name in read})
            write_entry(key, stored[key])
    return [load(stored[key]) for key in keys]


def _logits(head: AerialHead, by_block: list[Tensor], pictures: Tensor) -> Tensor:
    with fast_arithmetic():
        return head(torch.cat(by_block, 1), pictures).float()
