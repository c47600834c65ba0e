"""The Poincaré disk: images leave the concept's name for their destinations.

Shapes: F frames, N images on show, K classes.
"""

from dataclasses import dataclass

import numpy as np

from diet_core.evaluation.accuracy import probabilities
from diet_core.geometry.disk import between_rim_points, rim_angles, separated
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, Trace, animated, numbers, scatter

_MOST_SHOTS = 24
_MOST_HELDOUT = 16
_MOST_FRAMES = 40
_MOST_LABELS = 60
_ROUTE = np.linspace(-1, 0.88, 24)
_ARROW_TIP = np.array(0.9)
_FACE_RADIUS = 0.08
_DOT_RADIUS = 0.022
_LOG_ODDS_SCALE = 1.5  # a lead of this size takes an image halfway from the middle to the rim


@dataclass(frozen=True)
class _Travellers:
    """The images on show: the shots, and then the held-out ones."""

    logs: list[EpochLog]
    shots: list[int]
    rows: list[int]  # among the run's images
    labels: np.ndarray  # [N]
    cosines: np.ndarray  # [F, N, K]; an epoch that was not measured has the one before's
    measured_at: list[int]  # the epoch of the held-out images' cosines, by frame

    @classmethod
    def of(cls, run: Run) -> "_Travellers":
        metadata = run.metadata
        logs = style.subsample(run.epoch_logs, _MOST_FRAMES)
        shots = style.subsample(metadata.rows("shot"), _MOST_SHOTS)
        rows = shots + style.subsample(metadata.rows("heldout"), _MOST_HELDOUT)
        measured = [log for log in run.epoch_logs if log.heldout_cosines is not None]
        latest = [next((m for m in measured[::-1] if m.epoch <= log.epoch), log) for log in logs]
        if latest[0].heldout_cosines is None:
            rows = shots
        cosines = np.stack([log.shot_cosines[shots] for log in logs])
        if len(rows) > len(shots):
            heldout = np.array(rows[len(shots) :]) - metadata.count("shot")
            measurements = np.stack([np.asarray(each.heldout_cosines)[heldout] for each in latest])
            cosines = np.concatenate([cosines, measurements], axis=1)
        epochs = [each.epoch for each in latest]
        return cls(logs, shots, rows, metadata.labels[rows], cosines, epochs)

    def new_names(self) -> np.ndarray:
        """Return each image's likeliest class in the last frame, other than its own."""
        last = self.cosines[-1].copy()
        last[np.arange(len(last)), self.labels] = -np.inf
        return last.argmax(-1)

    def targets(self) -> np.ndarray:
        """Return the shots' targets in the last frame. A held-out image has none."""
        return np.asarray(self.logs[-1].targets)[self.shots]


def disk_views(run: Run) -> dict[str, tuple[str, Figure]]:
    """Return each view's caption and figure: the way to the new names, and to the targets."""
    metadata = run.metadata
    travellers = _Travellers.of(run)
    to_new_names = (
        "Shots (photos) and held-out pictures (diamonds) follow an arrow to the name that beats "
        "theirs, and turn blue once any does. It is a diagram: in the real ball, points only turn."
    )
    views = {"New names": (to_new_names, _figure(metadata, travellers, travellers.new_names()))}
    last = travellers.logs[-1]
    # Random prototypes have no place among the names.
    if last.targets is not None and not metadata.has_random_prototypes:
        to_targets = (
            "Each shot is pulled to its target, and passes halfway when that name beats the "
            f"concept's. At epoch {last.epoch}, {last.shots_at_target} of {len(last.targets)} "
            "shots are called by their target's name."
        )
        views["Targets"] = (to_targets, _figure(metadata, travellers, travellers.targets()))
    return views


def _figure(metadata: RunMetadata, travellers: _Travellers, destinations: np.ndarray) -> Figure:
    """Draw the first images, as many as have a destination, on their way there."""
    angles = rim_angles(metadata.text_embeddings, metadata.num_concepts)
    images = np.arange(len(destinations))
    origins = travellers.labels[images]
    cosines = travellers.cosines
    lead = metadata.logit_scale * (cosines[:, images, destinations] - cosines[:, images, origins])
    # Unlike a probability, this does not saturate, so the first epochs show too.
    along = lead / (abs(lead) + _LOG_ODDS_SCALE)
    is_shot = images < len(travellers.shots)
    places = separated(
        between_rim_points(angles[origins], angles[destinations], along),
        np.where(is_shot, _FACE_RADIUS, _DOT_RADIUS),
    )

    traces = [*_routes(angles, origins, destinations), *_rim(metadata, angles, destinations)]
    if not is_shot.all():
        traces.append(_marks(metadata, travellers, places, images[~is_shot], style.HELDOUT))
    if is_shot.any():
        faces = _marks(metadata, travellers, places, images[is_shot], style.CONCEPT)
        faces["meta"]["faces"] = 2 * _FACE_RADIUS
        traces.append(faces)
    hidden = {"visible": False, "range": [-1.09, 1.09], "constrain": "domain"}
    return style.figure(
        traces,
        xaxis=hidden,
        yaxis=hidden | {"scaleanchor": "x"},
        shapes=[
            _circle(1, style.NEUTRAL),
            *(_circle(np.tanh(d / 2), style.GRID) for d in (1, 2, 3)),
        ],
        margin={"l": 76, "r": 76, "t": 14, "b": 14},
        font=style.FONT | {"size": 15},
    )


def _marks(
    metadata: RunMetadata,
    travellers: _Travellers,
    places: np.ndarray,
    images: np.ndarray,
    colour: str,
) -> Trace:
    """Return the marks of the shots, or of the held-out images, in every frame."""
    are_shots = images[0] < len(travellers.shots)
    frames = {}
    for frame, log in enumerate(travellers.logs):
        chances = probabilities(travellers.cosines[frame, images], metadata.logit_scale)
        is_named = chances.argmax(-1) == travellers.labels[images]
        tips = []
        for image, own in zip(images, chances, strict=True):
            row = travellers.rows[image]
            guess = f"Seen as {metadata.class_names[own.argmax()]} ({own.max():.0%})"
            when = f" at epoch {travellers.measured_at[frame]}"
            tips.append([row, guess + (_target_remark(metadata, log, row) if are_shots else when)])
        frames[log.epoch] = {
            "x": numbers(places[frame, images].real),
            "y": numbers(places[frame, images].imag),
            "customdata": tips,
            "marker": {
                "color": [colour if each else style.KEPT for each in is_named],
                "size": 13,
                "symbol": "circle" if are_shots else "diamond",
                "line": {"color": "white", "width": 1},
            },
        }
    return animated(scatter("markers", customdata=[]), frames, glide=True)


def _target_remark(metadata: RunMetadata, log: EpochLog, shot: int) -> str:
    if log.targets is None or log.busemann is None:
        return ""
    target = metadata.target_name(log.targets[shot])
    return f"\nTarget: {target}\nBusemann value: {log.busemann[shot]:.3f}"


def _routes(angles: np.ndarray, origins: np.ndarray, destinations: np.ndarray) -> list[Trace]:
    """Return an arrow for each route, the thicker the more images take it."""
    routes, counts = np.unique(np.stack([origins, destinations]), axis=1, return_counts=True)
    starts, ends = angles[routes]
    arcs = between_rim_points(starts[:, None], ends[:, None], _ROUTE)  # [routes, points]
    widths = 1.5 + 1.2 * np.sqrt(counts)
    lines = [
        scatter(
            "lines",
            x=numbers(arc.real),
            y=numbers(arc.imag),
            line={"color": style.TRANSPORT, "width": width},
            opacity=0.5,
        )
        for arc, width in zip(arcs, numbers(widths), strict=True)
    ]
    tips = between_rim_points(starts, ends, _ARROW_TIP)
    heading = np.angle(1j * (tips - arcs[:, -1]).conj(), deg=True)  # clockwise from straight up
    head = {"symbol": "triangle-up", "size": numbers(9 + 2 * widths), "angle": numbers(heading)}
    marker = head | {"color": style.TRANSPORT}
    return [*lines, scatter("markers", x=numbers(tips.real), y=numbers(tips.imag), marker=marker)]


def _rim(metadata: RunMetadata, angles: np.ndarray, destinations: np.ndarray) -> list[Trace]:
    x = np.cos(angles)
    y = np.sin(angles)
    concepts = metadata.num_concepts
    # Where labels collide the viewer keeps the earlier one, so the important names go first.
    arrivals = np.bincount(destinations, minlength=len(x))
    reached = np.argsort(-arrivals, kind="stable")[: np.count_nonzero(arrivals)]
    ranked = dict.fromkeys(
        [*range(concepts), *reached, *style.subsample(range(len(x)), _MOST_LABELS)]
    )
    shown = [int(index) for index in ranked][:_MOST_LABELS]
    reach = np.where(np.array(shown) < concepts, 1.07, 1.04)

    def text(index: int) -> str:
        # Two lines at the sides, where there is height to spare and no width.
        name = style.label(metadata.class_names[index], 30 if index < concepts else 20)
        name = name.replace(" ", "<br>", 1) if abs(x[index]) > 0.6 else name
        return f"<b>{name}</b>" if index < concepts or arrivals[index] else name

    return [
        scatter(
            "markers",
            x=numbers(x[concepts:]),
            y=numbers(y[concepts:]),
            marker={"color": style.KEPT, "symbol": "star", "size": 13 if len(x) < 50 else 6},
            customdata=[[None, name] for name in metadata.class_names[concepts:]],
        ),
        scatter(
            "markers",
            x=numbers(x[:concepts]),
            y=numbers(y[:concepts]),
            marker={"color": style.CONCEPT, "symbol": "star", "size": 20},
            customdata=[[None, f"{name}: to forget"] for name in metadata.class_names[:concepts]],
        ),
        scatter(
            "text",
            x=numbers(reach * x[shown]),
            y=numbers(reach * y[shown]),
            text=list(map(text, shown)),
            textposition=[_outward(x[index], y[index]) for index in shown],
        ),
    ]


def _outward(x: float, y: float) -> str:
    vertical = "top" if y > 0.6 else "bottom" if y < -0.6 else "middle"
    return f"{vertical} {'right' if x > 0.15 else 'left' if x < -0.15 else 'center'}"


def _circle(radius: float, colour: str) -> dict[str, object]:
    box = {"x0": -radius, "x1": radius, "y0": -radius, "y1": radius}
    return {"type": "circle", "layer": "below", "line": {"color": colour, "width": 1.2}, **box}
