"""Rebuild the recorded runs in assets/recordings, by running them."""

import shutil

from diet_core import Settings, Task, unlearn
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.paths import ASSETS, new_folder
from diet_core.runs.storage import write_record


def main() -> None:
    run = with_latent_map(unlearn(Task.built_in(), Settings()))
    folder = ASSETS / "recordings" / "first-run"
    shutil.rmtree(folder, ignore_errors=True)
    with new_folder(folder) as draft:
        write_record(run, draft)


if __name__ == "__main__":
    main()
