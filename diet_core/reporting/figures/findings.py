"""The audit's figures."""

from collections.abc import Mapping, Sequence

from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, axis, numbers, scatter, strokes

_ROW_PIXELS = 22


def change_figure(pairs: Mapping[str, tuple[float, float]], colour: str) -> Figure:
    """Draw a row for each label: a ring for before, joined to a dot for after."""
    rows = list(range(len(pairs)))
    tips = [[None, f"{label}: {old:.0%} → {new:.0%}"] for label, (old, new) in pairs.items()]
    before, after = zip(*pairs.values(), strict=True)
    ring = {"symbol": "circle-open", "size": 13, "color": style.NEUTRAL, "line": {"width": 2}}
    dot = {"size": 9, "color": colour}
    joins = strokes(list(pairs.values())), strokes([[row, row] for row in rows])
    return style.figure(
        [
            scatter("lines", x=joins[0], y=joins[1], line={"color": style.NEUTRAL, "width": 1.5}),
            scatter("markers", name="before", x=numbers(before), y=rows, marker=ring),
            scatter("markers", name="after", x=numbers(after), y=rows, marker=dot, customdata=tips),
        ],
        xaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.25),
        yaxis=axis(
            tickvals=rows,
            ticktext=[style.label(label, 28) + "\u00a0" for label in pairs],
            range=[len(rows) - 0.5, -0.5],
        ),
        height=len(rows) * _ROW_PIXELS + 70,
    )


def relearning_figure(curves: Mapping[str, Sequence[float]]) -> Figure:
    """Draw recovery and false alarms over the steps of relearning."""
    traces = [
        scatter(
            "lines",
            name=name,
            x=list(range(len(values))),
            y=numbers(values),
            customdata=[[None, f"Step {step}: {value:.0%}"] for step, value in enumerate(values)],
            line={"color": colour, "width": 2.5},
        )
        for (name, values), colour in zip(curves.items(), (style.HELDOUT, style.KEPT), strict=True)
    ]
    return style.figure(
        traces,
        xaxis=axis(title={"text": "step", "standoff": 2}, showgrid=False),
        yaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.5),
        height=220,
    )
