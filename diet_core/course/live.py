"""Write what the site needs to train in the visitor's browser, and the manifest that lists it.

The scripts are in static/live, and its types.d.ts describes the manifest. The files come in tiers,
which a visitor downloads only when a run needs them: the runtime with the training step, each
built-in picture's features, the vision tower for own pictures, and the text tower for new names.
"""

import shutil
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import punctuation
from typing import Any

import numpy as np
import torch
from transformers.utils import cached_file

from diet_core.course import answers, live_graphs
from diet_core.course.lessons import FEW_POINTS, LESSONS
from diet_core.course.live_files import LiveFiles
from diet_core.course.live_graphs import LOSS_INPUTS, FeatureRounding, flat_adapters
from diet_core.course.live_verdicts import verdict_table
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN, live_settings, recorded_run
from diet_core.course.site import LIVE_FOLDER, LIVE_SCRIPTS
from diet_core.data import dataset
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import LoadedImage
from diet_core.data.split import ENOUGH_CLASSES, Split, shots_leaving_enough, split_task
from diet_core.data.task import USUAL_SHOTS, Task, build_task
from diet_core.figures import disk
from diet_core.figures.run_view import DRAWINGS_LABEL, run_view
from diet_core.geometry.disk import rim_angles, sector_reach
from diet_core.io.edit_files import write_edit
from diet_core.methods.diet import Diet, DietHyperparameters
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.method_registry import display_option
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.settings import CommonSettings, Settings
from diet_core.training.preparation import prepare
from diet_core.training.trainer import Trainer
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import Progress, Work

LIBRARIES = ASSETS / "browser-libraries.tar.xz"

_METHODS = {"DIET": FIRST_RUN, "DIET, Euclidean": "euclidean", "Gradient ascent": "braked-ascent"}
_CONTROLS = {name: DietHyperparameters.model_fields[name] for name in LOSS_INPUTS[:3]}
_CONTROLS["epochs"] = CommonSettings.model_fields["epochs"]
_MAX_HELDOUT = 32
_MAX_NAMES = 40
# These need no text tower. The first twelve are offered as the names to keep with own pictures.
_THINGS = (
    *("mug", "bottle", "book", "phone", "laptop", "chair", "plant", "lamp", "shoe", "backpack"),
    *("pen", "person", "cup", "glass", "bowl", "banana", "apple", "orange", "key", "watch"),
    *("keyboard", "computer mouse", "notebook", "hat", "hand", "teddy bear", "cat", "dog"),
)


def write_live(site: Path, model: str = DEFAULT_MODEL) -> Work[dict[str, Any]]:
    """Write the live files of a SigLIP model into a site's folder, and return their manifest."""
    files = LiveFiles(site)
    encoder = yield from load_encoder(model, "float32")
    backbone, breeds = encoder.backbone, dataset.breeds_dataset()
    lessons = list(filter(_can_run_live, LESSONS))
    trainers = {}
    task = build_task(breeds, dataset.BREEDS_CONCEPT)
    for name in dict.fromkeys(run for lesson in lessons for run in LESSONS[lesson].runs):
        settings = live_settings(name).changed(model=model, precision="float32")
        trainers[name] = Trainer((yield from prepare(task, settings)).inputs)
    first = trainers[FIRST_RUN]
    pictures, rounding = yield from _write_pictures(files, encoder, first.settings)
    texts = yield from _write_texts(files, encoder)

    yield Progress("Exporting the training step")
    by_graph = {_graph_name(trainer): trainer for trainer in reversed(trainers.values())}
    steps = {name: live_graphs.step_graph(trainer, rounding) for name, trainer in by_graph.items()}
    graphs = files.add_graphs(steps | {"measure": live_graphs.measuring_graph(first, rounding)})
    yield Progress("Exporting the vision tower")
    graphs |= files.add_graphs({"pixels": live_graphs.pixels_graph(backbone)})
    in_floats = live_graphs.vision_graph(backbone, rounding, in_integers=False)
    in_integers = live_graphs.vision_graph(backbone, rounding, in_integers=True)
    graphs |= files.add_graphs({"vision": in_integers, "vision-webgpu": in_floats})
    yield Progress("Exporting the text tower")
    graphs |= files.add_graphs({"text": live_graphs.text_graph(backbone)})

    per_class = first.settings.per_class
    return {
        **pictures,
        "logitScale": backbone.logit_scale,
        "tokenShape": backbone.token_shape,
        "pixelShape": in_floats.example["pixels"].shape,
        "webgpuCheck": in_floats.function(in_floats.example)["steps"].flatten().tolist(),
        "graphs": graphs,
        "runtimes": _write_libraries(files, site),
        "texts": texts,
        "tokenizer": _write_tokenizer(files, backbone, model),
        "adapter": _write_adapter_template(files, first, model),
        "experiments": {name: _experiment(files, name, trainers[name]) for name in trainers},
        "methods": _METHODS,
        "controls": {name: _control(field) for name, field in _CONTROLS.items()},
        "lessons": {name: _lesson(name) for name in lessons},
        "rims": {others: _rim(first.texts[:1], others) for others in range(1, 2 * _MAX_NAMES)},
        "lessonRim": _rim(first.texts),
        "breedsRoundTheRim": [task.class_names[k] for k in rim_angles(first.texts, 1).argsort()],
        "maxNames": _MAX_NAMES,
        "verdicts": verdict_table(
            _MAX_HELDOUT, per_class * len(breeds.classes), len(breeds.classes)
        ),
        "disagreement": answers.DISAGREES,
        "sizes": files.sizes,
    }


def _can_run_live(name: str) -> bool:
    lesson = LESSONS[name]
    methods = {EXPERIMENTS[run].settings.method for run in lesson.runs}
    return bool(methods) and methods <= {"diet", "ga"} and not lesson.is_in_the_plane


def _graph_name(trainer: Trainer) -> str:
    settings = trainer.settings
    is_diet = isinstance(trainer.method, Diet)
    return f"diet {settings.geometry} {settings.targets}" if is_diet else settings.method


def _experiment(files: LiveFiles, name: str, trainer: Trainer) -> dict[str, Any]:
    """Return a run's settings, with all that its seed has drawn."""
    settings, method = trainer.settings, trainer.method
    values = {"epochs": settings.epochs, "rate": settings.starting_rate, "brake": settings.brake}
    experiment = {
        "label": EXPERIMENTS[name].label,
        "graph": _graph_name(trainer),
        "shots": settings.shots,
        "radius": settings.hyperparameters.details().ball_radius,
        "adapters": files.add_arrays(flat_adapters(trainer.model)),
        "values": values,
    }
    if name in _METHODS.values():
        experiment["cards"] = _card_templates(name)
    if isinstance(method, Diet):
        values |= {name: getattr(settings, name) for name in LOSS_INPUTS}
        if settings.prototypes == "random":
            experiment["prototypes"] = files.add_arrays(method.loss.prototypes)
        if method.targets is not None:
            experiment["targets"] = method.targets.tolist()
    return experiment


def _card_templates(name: str) -> dict[str, Any]:
    """Return a recording's cards, whose layout and words the browser fills with its own numbers."""
    run = recorded_run(name)
    view = run_view(run)
    (losses, accuracy), (heatmap,) = view["side"], view["sections"]["Heatmaps"]
    return {
        "disk": view["main"] | {"scene": None, "caption": disk.CAPTION},
        "onDrawings": disk.DRAWINGS_REMARK,
        "losses": losses,
        "terms": sorted(run.epoch_logs[0].losses, key=lambda term: term != "total"),
        "accuracy": accuracy,
        "heatmap": heatmap,
        "labels": {score["role"]: score["label"] for score in view["scores"]}
        | {"check": DRAWINGS_LABEL},
    }


def _control(field: Any) -> dict[str, Any]:
    low, high = field.metadata
    limits = {"min": low.ge, "max": high.le, "step": display_option(field, "step") or 1}
    return {"title": field.title, "help": field.description, "limits": limits}


def _lesson(name: str) -> dict[str, Any]:
    """Return a lesson's explanation with its blanks, and the results for which it holds."""
    lesson = LESSONS[name]
    runs = {}
    for run, facts in lesson.recorded().items():
        # A run that wrecks the model is chaotic, so rounding changes its result more.
        kept = max(FEW_POINTS, (facts.kept_before - facts.kept) / 2)
        one_picture = 1 / facts.run.metadata.count("heldout")
        runs[run] = {"heldout": (facts.heldout, one_picture), "kept": (facts.kept, kept)}
    return {"explanation": lesson.explanation, "runs": runs}


def _rim(texts: np.ndarray, further_names: int = 0) -> dict[str, Any]:
    angles = rim_angles(texts, 1, further_names)
    return {"angles": angles.round(5).tolist(), "reach": sector_reach(angles)}


def _write_pictures(
    files: LiveFiles, encoder: Encoder, settings: Settings
) -> Work[tuple[dict[str, Any], FeatureRounding]]:
    """Write each built-in picture's features, and return the manifest's entries on pictures."""

    def split(task: Task) -> Split:
        shots, per_class = settings.shots, settings.per_class
        return split_task(task, shots=shots, per_class=per_class, seed=settings.seed)

    breeds = dataset.breeds_dataset()
    tasks = {breed: build_task(breeds, breed) for breed in breeds.classes}
    splits = {breed: split(task) for breed, task in tasks.items()}
    check = split(replace(tasks[dataset.BREEDS_CONCEPT], retained_images={}))
    images = {image.digest: image for part in (*splits.values(), check) for image in part.evaluated}
    features = yield from encoder.image_features([*images.values()], encoder.tower.readout_layer)
    rounding = FeatureRounding.fit(torch.stack(features))
    pictures = []
    for image, tokens in zip(images.values(), features, strict=True):
        rounded = rounding.round(tokens)
        file = files.add_arrays(rounded["steps"], rounded["levels"])
        name = Path(image.file.name).name
        pictures.append({"name": name, "source": thumbnail_uri(image.thumbnail), "file": file})

    def rows(labelled: Sequence[tuple[int, LoadedImage]], label: int = 0) -> list[int]:
        return [list(images).index(image.digest) for own, image in labelled if own == label]

    kept = {
        name: rows(splits[breed].retained, label)
        for breed, task in tasks.items()
        for label, name in enumerate(task.retain, 1)
    }
    shots = [min(shots_leaving_enough(n), n) for n in range(USUAL_SHOTS + _MAX_HELDOUT + 1)]
    return {
        "pictures": pictures,
        "breeds": {
            breed: {"shots": rows(part.shots), "heldout": rows(part.heldout), "kept": kept[breed]}
            for breed, part in splits.items()
        },
        "firstBreed": dataset.BREEDS_CONCEPT,
        "drawings": {
            name: rows(check.damage_check, label)
            for label, name in enumerate(check.damage_check_names)
        },
        "enoughClasses": ENOUGH_CLASSES,
        "shotsAmong": shots,
    }, rounding


def _write_texts(files: LiveFiles, encoder: Encoder) -> Work[dict[str, Any]]:
    """Write the embeddings of the shipped names: in their templates, and bare for a search."""
    breeds, drawings = dataset.breeds_dataset(), dataset.built_in_dataset()
    templates = {"breeds": breeds.template, "own": dataset.PHOTO_TEMPLATE}
    templates["drawings"] = drawings.template
    names: Mapping[str, Sequence[str]] = {
        breeds.template: [*breeds.classes],
        drawings.template: [*drawings.classes],
        dataset.PHOTO_TEMPLATE: [*breeds.classes, *_THINGS],
        "{}": [*breeds.classes, *_THINGS],
    }
    prompts = [template.format(name) for template in names for name in names[template]]
    file = files.add_arrays((yield from encoder.encode_text(prompts)))
    return {"prompts": prompts, "file": file, "templates": templates, "things": _THINGS}


def _write_tokenizer(files: LiveFiles, backbone: Backbone, model: str) -> dict[str, Any]:
    """Write the tokenizer's file. It keeps some marks that the tokenizer in Python drops."""
    empty, *marks = backbone.tokenize(["", *punctuation]).tolist()
    return {
        "file": files.add(Path(cached_file(model, "tokenizer.json") or "").read_bytes()),
        "dropped": [mark for mark, ids in zip(punctuation, marks, strict=True) if ids == empty],
        "padding": [empty[-1]] * len(empty),
    }


def _write_adapter_template(files: LiveFiles, trainer: Trainer, model: str) -> dict[str, str]:
    """Write a PEFT adapter in which each number is its own place in the flat adapters, from 1."""
    rank = trainer.settings.rank
    tower = trainer.inputs.lora_tower(rank=rank, alpha=rank)
    places = torch.arange(1.0, len(flat_adapters(tower)) + 1)
    torch.nn.utils.vector_to_parameters(places, tower.trainable())
    with tempfile.TemporaryDirectory() as folder:
        write_edit(tower.edit(), model, Path(folder))
        return {path.name: files.add(path.read_bytes()) for path in Path(folder).glob("*/*")}


def _write_libraries(files: LiveFiles, site: Path) -> dict[str, str]:
    """Write the scripts that are no part of the page. Return each runtime's WebAssembly file."""
    shutil.copy(LIVE_SCRIPTS / "workers" / "model-worker.js", site / LIVE_FOLDER)
    # A service worker serves only the folder that it lies in.
    shutil.copy(LIVE_SCRIPTS / "workers" / "service-worker.js", site)
    runtimes = {}
    with tarfile.open(LIBRARIES) as archive:
        for entry in archive:
            content = archive.extractfile(entry)
            assert content
            if entry.name.endswith(".wasm"):
                runtimes[Path(entry.name).stem] = files.add(content.read())
            else:
                (site / LIVE_FOLDER / entry.name).write_bytes(content.read())
    return runtimes
