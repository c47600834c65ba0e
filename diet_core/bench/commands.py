"""`diet bench`."""

from argparse import Namespace
from itertools import count
from pathlib import Path

from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.parser import Commands, add_dataset_flags, add_outside_flag


def add_commands(commands: Commands) -> None:
    """Add `diet bench`."""
    summary = "Compare unlearning methods over several concepts and seeds, in tables and charts."
    parser = commands.add("bench", summary, bench_command, takes_settings=True, takes_plugins=True)
    add_dataset_flags(parser)
    parser.add("--concepts", "A,B", "the classes to forget, in turn (default: the first five)")
    parser.add("--methods", "X,Y", "the methods to compare (default: --method, or else all)")
    parser.add("--seeds", "0,1", "repeat each run with these seeds (default: that of --seed)")
    help_text = "sets of settings to compare: each is 'default', or like shots=4,brake=false"
    parser.add("--variants", "V", help_text, nargs="+", default=["default"])
    parser.add("--sweep", "NAME=A,B", "draw the results along one setting, as in shots=1,4,16")
    parser.add_switch("--keep-runs", "also save each run, in the folder runs")
    parser.add_switch("--audit", "also audit each run, and add those results to the tables")
    add_outside_flag(parser)
    help_text = "a folder for the results; give the same one again to resume"
    parser.add("--out", "DIR", help_text, type=Path, required=True)


def bench_command(arguments: Namespace) -> None:
    from diet_core.bench.grid import Bench, Sweep, plan_cells
    from diet_core.bench.runner import run_and_report
    from diet_core.bench.tables import ResultRow, summary_table
    from diet_core.cli.arguments import chosen_dataset, given_settings, outside_flag, retain_flag
    from diet_core.data.class_names import split_class_names
    from diet_core.models.hardware import unused_gpu_hint

    shared = given_settings(arguments)
    sweep = None if arguments.sweep is None else Sweep.parse(arguments.sweep)
    cells = plan_cells(
        chosen_dataset(arguments),
        shared,
        concepts=split_class_names(arguments.concepts or ""),
        methods=_split_list(arguments.methods),
        variants=arguments.variants,
        seeds=_split_list(arguments.seeds),
        retain=retain_flag(arguments),
        sweep=sweep,
    )
    if hint := unused_gpu_hint():
        warn(hint)
    numbers = count(1)

    def announce(row: ResultRow) -> None:
        cell = "{concept}, {method}, {variant}, seed {seed}".format(**row)
        say(f"[{next(numbers)}/{len(cells)}] {cell}: {row.get('error', 'done')}")

    bench = Bench(cells, arguments.audit, outside_flag(arguments), sweep, arguments.keep_runs)
    rows = with_progress(run_and_report(bench, arguments.out, announce))
    print(f"\n{summary_table(rows).markdown()}", end="")
    print(f"Wrote results.csv, the tables and the charts to {arguments.out}")


def _split_list(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()
