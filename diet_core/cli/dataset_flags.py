"""From the flags that name images and classes to datasets."""

from argparse import Namespace

from diet_core.cli.console import say, with_progress
from diet_core.data import hub
from diet_core.data.class_names_file import read_class_names
from diet_core.data.dataset import BREEDS, BREEDS_CREDIT, Dataset, breeds_dataset, built_in_dataset
from diet_core.data.labelling import load_dataset
from diet_core.errors import DietError


def chosen_dataset(arguments: Namespace) -> Dataset:
    """Return the dataset of --images or --collection, or else the built-in one."""
    if arguments.images is not None:
        dataset = load_dataset(arguments.images, arguments.class_names)
        say(dataset.describe())
        return dataset
    if arguments.collection is not None:
        return fetch_collection(arguments.collection)
    return built_in_dataset()


def outside_flag(arguments: Namespace) -> Dataset | None:
    return load_dataset(arguments.outside) if arguments.outside else None


def retain_flag(arguments: Namespace) -> list[str] | None:
    return read_class_names(arguments.retain) if arguments.retain else None


def fetch_collection(name: str) -> Dataset:
    """Show a photo set's terms, and download it unless it is here."""
    if name == BREEDS:
        say(BREEDS_CREDIT)
        return breeds_dataset()
    if name not in hub.HUB_DATASETS:
        raise DietError(
            f"There is no collection {name}. Choose from {BREEDS}, {', '.join(hub.HUB_DATASETS)}."
        )
    say(hub.HUB_DATASETS[name].terms)
    return with_progress(hub.fetch(hub.HUB_DATASETS[name]))
