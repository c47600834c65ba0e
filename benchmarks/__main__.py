"""Run benchmarks, save their results, and write the docs' tables from those.

python -m benchmarks speed                    a part: quality, speed or load
python -m benchmarks methods --photos DIR     one benchmark. Run it again to resume
python -m benchmarks tables                   only write the tables
python -m benchmarks tune --methods ga        print the best learning rates
"""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks import tables
from benchmarks.quality.tuning import tune
from benchmarks.registry import BENCHMARKS, Workplace, part_of
from diet_core.cli.arguments import load_plugin
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.errors import DietError


def main(argv: Sequence[str] | None = None) -> None:
    for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    parts = dict.fromkeys(map(part_of, BENCHMARKS.values()))
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=[*parts, *BENCHMARKS, "tables", "tune"])
    parser.add_argument("--photos", type=Path, help="a folder with the sets in docs/results.md")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="for resuming")
    tuning = parser.add_argument_group("for tune")
    tuning.add_argument("--methods", nargs="+", default=[], help="default: all that train")
    tuning.add_argument("--model", default=DEFAULT_MODEL)
    tuning.add_argument("--plugin", type=Path, action="append", default=[])
    arguments = parser.parse_args(argv)

    place = Workplace(arguments.work, arguments.photos)
    if "tune" in arguments.names:
        for path in arguments.plugin:
            load_plugin(path)
        print(tables.markdown(tune(place, arguments.methods, arguments.model)))
    for name, measure in BENCHMARKS.items():
        if {name, part_of(measure)} & {*arguments.names}:
            table = measure(place)
            tables.save(name, table)
            print(tables.markdown(table), flush=True)
    if arguments.names != ["tune"]:
        tables.write_docs()


if __name__ == "__main__":
    try:
        main()
    except DietError as error:
        sys.exit(str(error))
