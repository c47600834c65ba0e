"""The Poincaré disk: images leave the concept's name for their targets."""

import numpy as np

from diet_core.evaluation.accuracy import probabilities
from diet_core.geometry.disk import disk_positions, geodesics, rim_angles
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, Trace, animated, numbers, scatter, strokes

CAPTION = (
    "A dot nears the rim as the model grows sure of that name. This is a projection: in the "
    "real ball the points keep their radius and only turn."
)

_MOST_SHOTS = 64
_MOST_HELDOUT = 32
_MOST_FRAMES = 60
_MOST_LABELS = 60
_GEODESIC_POINTS = 12


def disk_figure(run: Run) -> Figure:
    """Draw the class names on the rim, and the concept's images as they move."""
    metadata = run.metadata
    logs = style.subsample(run.epoch_logs, _MOST_FRAMES)
    angles = rim_angles(metadata.text_embeddings)
    shots = _Cloud(metadata, angles, {s.epoch: s.shot_cosines[:_MOST_SHOTS] for s in logs}, 0)
    traces = [shots.trails(style.CONCEPT)]
    # Random prototypes have no place among the names.
    if logs[0].targets is not None and not metadata.has_random_prototypes:
        traces.append(_targets(shots, logs, angles))
    traces += _rim(metadata, angles, run.epoch_logs[-1])
    evaluated = style.subsample(
        [s for s in run.epoch_logs if s.heldout_cosines is not None], _MOST_FRAMES
    )
    if metadata.count("heldout") and evaluated:
        cosines = {s.epoch: np.asarray(s.heldout_cosines)[:_MOST_HELDOUT] for s in evaluated}
        heldout = _Cloud(metadata, angles, cosines, metadata.count("shot"))
        traces += [
            heldout.trails(style.HELDOUT),
            heldout.dots("held out", style.HELDOUT, "diamond"),
        ]
    remarks = {log.epoch: _target_remarks(metadata, log) for log in logs}
    traces.append(shots.dots("shots", style.CONCEPT, "circle", remarks))

    hidden = {"visible": False, "range": [-1.09, 1.09], "constrain": "domain"}
    return style.figure(
        traces,
        xaxis=hidden,
        yaxis=hidden | {"scaleanchor": "x"},
        shapes=[
            _circle(1, style.NEUTRAL),
            *(_circle(np.tanh(d / 2), style.GRID) for d in (1, 2, 3)),
        ],
        margin={"l": 64, "r": 64, "t": 42, "b": 18},
        legend={"orientation": "h", "itemwidth": 30, **style.TOP_LEFT},
        font=style.FONT | {"size": 13},
        dragmode="zoom",
    )


class _Cloud:
    """Consecutive images of the run, from `first`, and their places in each epoch."""

    def __init__(
        self, metadata: RunMetadata, angles: np.ndarray, cosines: dict[int, np.ndarray], first: int
    ) -> None:
        self.metadata = metadata
        self.first = first
        self.chances = {e: probabilities(each, metadata.logit_scale) for e, each in cosines.items()}
        self.places = {
            e: disk_positions(each, angles) @ [1, 1j] for e, each in self.chances.items()
        }

    def trails(self, colour: str) -> Trace:
        paths = np.stack(list(self.places.values()), axis=1)  # [images, epochs]
        return scatter(
            "lines",
            x=strokes(paths.real),
            y=strokes(paths.imag),
            line={"color": colour, "width": 1.3},
            opacity=0.4,
            meta={"reveal": strokes([list(self.places)] * len(paths))},
        )

    def dots(
        self, name: str, colour: str, symbol: str, remarks: dict[int, list[str]] | None = None
    ) -> Trace:
        frames = {
            epoch: {
                "x": numbers(places.real),
                "y": numbers(places.imag),
                "customdata": [
                    [
                        self.first + row,
                        self._guess(chances) + (remarks[epoch][row] if remarks else ""),
                    ]
                    for row, chances in enumerate(self.chances[epoch])
                ],
            }
            for epoch, places in self.places.items()
        }
        marker = {"color": colour, "size": 11, "symbol": symbol}
        marker["line"] = {"color": "white", "width": 1}
        return animated(
            scatter("markers", name=name, marker=marker, customdata=[]), frames, glide=True
        )

    def _guess(self, chances: np.ndarray) -> str:
        return f"Seen as {self.metadata.class_names[chances.argmax()]} ({chances.max():.0%})"


def _target_remarks(metadata: RunMetadata, log: EpochLog) -> list[str]:
    if log.targets is None or log.busemann is None:
        return [""] * len(log.shot_cosines)
    return [
        f"\nTarget: {metadata.target_name(target)}\nBusemann value: {value:.3f}"
        for target, value in zip(log.targets, log.busemann, strict=True)
    ]


def _targets(shots: _Cloud, logs: list[EpochLog], angles: np.ndarray) -> Trace:
    frames = {}
    for log in logs:
        ends = np.exp(1j * angles[np.asarray(log.targets)[:_MOST_SHOTS]])
        arcs = geodesics(shots.places[log.epoch], ends, _GEODESIC_POINTS)
        frames[log.epoch] = {"x": strokes(arcs.real), "y": strokes(arcs.imag)}
    line = {"color": style.TRANSPORT, "width": 1.2, "dash": "dot"}
    return animated(scatter("lines", name="way to the target", line=line), frames, glide=True)


def _rim(metadata: RunMetadata, angles: np.ndarray, log: EpochLog) -> list[Trace]:
    x = np.cos(angles)
    y = np.sin(angles)
    # Where labels collide the viewer keeps the earlier one, so the important names go first.
    guesses = log.shot_cosines.argmax(-1)
    concepts = metadata.num_concepts
    targets = () if log.targets is None else log.targets
    ranked = dict.fromkeys(
        [*range(concepts), *targets, *guesses, *style.subsample(range(len(x)), _MOST_LABELS)]
    )
    shown = [int(index) for index in ranked][:_MOST_LABELS]
    reach = np.where(np.array(shown) < concepts, 1.08, 1.05)
    texts = [f"\u00a0{style.label(metadata.class_names[index])}\u00a0" for index in shown]
    texts[:concepts] = [
        f"<b>{style.label(name, 30)}</b>" for name in metadata.class_names[:concepts]
    ]
    return [
        scatter(
            "markers",
            name="names to keep",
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
            text=texts,
            textposition=[_outward(x[index], y[index]) for index in shown],
        ),
    ]


def _outward(x: float, y: float) -> str:
    vertical = "top" if y > 0.6 else "bottom" if y < -0.6 else "middle"
    return f"{vertical} {'right' if x > 0.15 else 'left' if x < -0.15 else 'center'}"


def _circle(radius: float, colour: str) -> dict[str, object]:
    box = {"x0": -radius, "x1": radius, "y0": -radius, "y1": radius}
    return {"type": "circle", "layer": "below", "line": {"color": colour, "width": 1.2}, **box}
