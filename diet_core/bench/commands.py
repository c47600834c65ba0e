"""`diet bench`."""

from argparse import Namespace
from itertools import count
from pathlib import Path

from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.parser import Commands, add_dataset_flags, add_outside_flag


def add_commands(commands: Commands) -> None:
    """Add `diet bench`."""
    parser = commands.add(
        "bench",
        "Run concepts × methods × seeds. Run it again to resume.",
        bench_command,
        takes_settings=True,
        takes_plugins=True,
    )
    add_dataset_flags(parser)
    parser.add("--concepts", "A,B", "default: the first five classes")
    parser.add("--methods", "X,Y", "default: all")
    parser.add("--seeds", "0,1", "default: that of --seed")
    parser.add(
        "--variants",
        "V",
        "run each of these: 'default', or settings as in shots=4,brake=false",
        nargs="+",
        default=["default"],
    )
    parser.add_argument("--audit", action="store_true", help="add the audit's figures")
    add_outside_flag(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


def bench_command(arguments: Namespace) -> None:
    from diet_core.bench.grid import Bench, plan_cells
    from diet_core.bench.runner import run_and_report
    from diet_core.bench.tables import ResultRow, markdown_table
    from diet_core.cli.arguments import chosen_dataset, given_settings, outside_flag, retain_flag
    from diet_core.data.class_names import split_class_names
    from diet_core.models.hardware import unused_gpu_hint

    shared = given_settings(arguments)
    cells = plan_cells(
        chosen_dataset(arguments),
        shared,
        concepts=split_class_names(arguments.concepts or ""),
        methods=_listed(arguments.methods),
        variants=arguments.variants,
        seeds=_listed(arguments.seeds),
        retain=retain_flag(arguments),
    )
    if hint := unused_gpu_hint():
        warn(hint)
    numbers = count(1)

    def announce(row: ResultRow) -> None:
        cell = "{concept}, {method}, {variant}, seed {seed}".format(**row)
        say(f"[{next(numbers)}/{len(cells)}] {cell}: {row.get('error', 'done')}")

    bench = Bench(cells, arguments.audit, outside_flag(arguments))
    rows = with_progress(run_and_report(bench, arguments.out, announce))
    print(
        f"\n{markdown_table(rows)}Wrote results.csv, the tables and the charts to {arguments.out}"
    )


def _listed(text: str | None) -> list[str]:

    return (text or "").replace(",", " ").split()
