"""Check each lesson's text against its runs, made afresh with five seeds.

python -m benchmarks.lessons [--precision float32]
"""

import argparse
import sys

from diet_core import unlearn
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import audit
from diet_core.data.task import breeds_task
from diet_core.lessons.catalogue import LESSONS
from diet_core.lessons.facts import RunFacts
from diet_core.lessons.recordings import EXPERIMENTS, SEEDS
from diet_core.progress import drain


def facts_of(name: str, seed: int, precision: str) -> RunFacts:
    task = breeds_task()
    run = unlearn(task, EXPERIMENTS[name].settings.changed(seed=seed, precision=precision))
    is_audited = any(lesson.is_audited and name in lesson.runs for lesson in LESSONS)
    return RunFacts(
        run, drain(audit(run, AuditPictures.of_task(task))).findings if is_audited else ()
    )


def spread(values: list[float]) -> str:
    mean = sum(values) / len(values)
    return f"{100 * mean:.1f} ({100 * min(values):.1f} to {100 * max(values):.1f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    precision = parser.parse_args().precision
    facts = {name: [facts_of(name, seed, precision) for seed in SEEDS] for name in EXPERIMENTS}
    print("| Run | Held out: mean (range) | Retained: mean (range) |\n|---|---|---|")
    for name, runs in facts.items():
        cells = spread([each.heldout for each in runs]), spread([each.kept for each in runs])
        print(f"| {EXPERIMENTS[name].label} | {' | '.join(cells)} |")
    contradicted = [
        f"{lesson.title}, seed {seed}"
        for lesson in LESSONS
        for seed in SEEDS
        if not lesson.holds({**lesson.recorded(), **{n: facts[n][seed] for n in lesson.runs}})
    ]
    print(f"Contradicted: {'; '.join(contradicted) or 'none'}")
    return int(bool(contradicted))


if __name__ == "__main__":
    sys.exit(main())
