"""Each image's predicted class before and after, as CSV."""

import csv
import io

from diet_core.evaluation.predictions import predictions
from diet_core.records.run import Run

_COLUMNS = ("file", "role", "class", "before", "before_probability", "after", "after_probability")


def predictions_csv(run: Run) -> str:
    """Return the content of predictions.csv."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    for image, guesses in zip(run.metadata.images, predictions(run), strict=True):
        row = [image.name, image.role, run.metadata.class_names[image.label]]
        for guess in guesses:
            row += [guess.name, f"{guess.probability:.4f}"]
        table.writerow(map(spreadsheet_cell, row))
    return text.getvalue()


def spreadsheet_cell(value: object) -> object:
    """Return the value, with a ' in front if it is a text that a spreadsheet would evaluate."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
