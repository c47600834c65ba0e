"""The site that trains in the browser, with a small model, on a subpath of a plain server."""

import json
import re
import shutil
import zipfile
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.load.running import FileServer
from diet_core import Task, embed, embed_text
from diet_core.audit.verdict import judge
from diet_core.course.lessons import LESSONS
from diet_core.course.live import _write_libraries, _write_tokenizer, write_live
from diet_core.course.live_files import LiveFiles
from diet_core.course.live_graphs import FeatureRounding
from diet_core.course.recordings import EXPERIMENTS, live_settings
from diet_core.course.site import write_site
from diet_core.data.dataset import BREEDS_FOLDER
from diet_core.figures.comparison import verdict_cell
from diet_core.models.encoder import tokenize
from diet_core.models.loading import load_backbone
from diet_core.records.epoch_log import EpochLog
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.run import DamageCheck
from diet_core.training.preparation import prepare
from diet_core.training.trainer import Trainer
from diet_core.utils.progress import drain
from tests.browser.actions import press
from tests.browser.driving import watched_pages
from tests.stock import embeddings_by_transformers

pytestmark = pytest.mark.browser

# Gives a test's script the site's own modules and manifest.
PRELUDE = """
  const manifest = await (await import("viewer/load.js")).loadJson("live");
  const { makeTask } = await import("viewer/task.js");
  const { train } = await import("viewer/training.js");
  const job = { report() {}, signal: new AbortController().signal };
  const model = (window.model ??= await (await import("viewer/model.js")).openModel(manifest));
"""
PHOTOS = sorted((BREEDS_FOLDER / "samoyed").iterdir())[:12]
# The runtime that can use WebGPU is another program, with fewer operators.
in_both_runtimes = pytest.mark.parametrize("page", ["wasm", "webgpu"], indirect=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny):
    """The site's folder, and how it rounds features."""
    folder, fitted = tmp_path_factory.mktemp("www") / "my lab", []
    folder.mkdir()

    def fit(features, original=FeatureRounding.fit):
        fitted.append(original(features))
        return fitted[-1]

    with mock.patch.object(FeatureRounding, "fit", fit):
        write_site(folder, drain(write_live(folder, tiny())))
    return folder, fitted[0]


@pytest.fixture
def server(built):
    with FileServer(built[0]) as running:
        yield running


@pytest.fixture
def page(server, chromium, request):
    """With the parameter "webgpu", the page is told of a GPU that then fails to work."""
    with watched_pages(chromium, server.address) as visit:
        page = visit(f"{server.address}#tab=unlearn", "nav", reduced_motion="reduce")
        if getattr(request, "param", "") == "webgpu":
            page.add_init_script("navigator.gpu.requestAdapter = async () => ({})")
        page.wait_for_function("navigator.serviceWorker.controller")
        page.reload()  # the site would, but Playwright's scripts count as a visitor who has begun
        page.wait_for_selector(".diet-live .mark")
        yield page


def evaluate(page, script, given=None):
    return page.evaluate(f"async (given) => {{ {PRELUDE} {script} }}", given)


def unlearn(page, status="^Finished"):
    page.click(".diet-start")
    expect(page.locator(".diet-start")).to_be_enabled()
    expect(page.locator("#status")).to_have_text(re.compile(status))


def upload(page, files, concept):
    page.select_option("[name=source]", "My own pictures")
    page.set_input_files(".diet-fields > [type=file]", files)
    page.fill("[name=concept]", concept)


def trained_in_python(task, settings, rounding):
    inputs = drain(prepare(task, settings)).inputs
    trainer = Trainer(replace(inputs, shots=rounding.restore(rounding.round(inputs.shots))))
    logs = []
    while not trainer.ending(lambda: False):
        logs += [event for event in trainer.train_epoch() if isinstance(event, EpochLog)]
    return [*logs, trainer.final_log()[0]]


@in_both_runtimes
def test_every_step_is_that_of_the_trainer(page, built, tiny, server, request):
    # The brake has something to wait for only with the name that this model gives to most pictures.
    names = Task.from_collection("breeds", "pug")
    prompts = [names.template.format(name) for name in names.class_names]
    cosines = embed(None, PHOTOS, model=tiny()) @ embed_text(None, prompts, model=tiny()).T
    ((label, _),) = Counter(cosines.argmax(-1)).most_common(1)
    task = Task.from_collection("breeds", names.class_names[label])
    script = """
      const steps = {}, whole = makeTask(manifest, given[0], given.slice(1));
      for (const [name, experiment] of Object.entries(manifest.experiments)) {
        const isUsed = ({ role }, row) => role !== "shot" || row < experiment.shots;
        const task = { ...whole, pictures: whole.pictures.filter(isUsed) };
        for await (const run of train(model, task, experiment, job))
          steps[name] = run.logs.map(({ step }) => step);
      }
      return steps;"""
    in_browser = evaluate(page, script, list(task.class_names))
    assert {*in_browser} == {*EXPERIMENTS} - {"guarded", "mute", "subspace"}
    runtime = evaluate(page, "return manifest.runtimes")[request.node.callspec.params["page"]]
    assert any(runtime in line for line in server.requests)
    first_brakes = set()
    for name, steps in in_browser.items():
        settings = live_settings(name).changed(model=tiny(), precision="float32")
        logs = trained_in_python(task, settings, built[1])
        assert [step["brakes"] for step in steps] == [log.brakes for log in logs], name
        for step, log in zip(steps, logs, strict=True):
            losses = {term: step[term] for term in log.losses}
            assert losses == pytest.approx(log.losses, rel=1e-3, abs=1e-7), (name, log.epoch)
        first_brakes.add(next((log.epoch for log in logs if log.brakes), None))
    assert len(first_brakes - {None, 1}) >= 2


def random_run(recording, random):
    """Return the recording with some of its pictures, which get random names before and after."""
    metadata = recording.metadata
    shots, heldout = (random.choice(counts) for counts in ([1, 6, 16], [0, 1, 4, 6, 16, 16]))
    kept = random.permutation(range(1, 12))[: random.choice([0, 1, 4, 11, 11])]
    rows = metadata.rows("shot")[:shots] + metadata.rows("heldout")[:heldout]
    rows += [row for row in metadata.rows("retained") if metadata.labels[row] in kept]
    images, labels = tuple(metadata.images[row] for row in rows), metadata.labels[rows]

    def given(concept_shares, kept_shares, to_concept):
        share = {"shot": random.choice(concept_shares), "heldout": random.choice(concept_shares)}
        by_class = np.minimum(random.choice(kept_shares), random.choice([1] * 30 + [0.3], 12))
        chances = [share.get(image.role, by_class[image.label]) for image in images]
        wrong = np.where((labels > 0) & (random.random(len(rows)) < to_concept), 0, labels % 11 + 1)
        return np.where(random.random(len(rows)) < chances, labels, wrong)

    before = given([1, 1, 1, 0.8, 0.3], [1, 0.9], 0.1)
    after = given([0, 0, 0, 0, 0.1, 0.7], [1, 1, 0.9, 0.8], random.choice([0, 0, 0.1, 0.9]))
    drawings = [random.integers(44, 49), random.integers(38, 49)] if len(kept) < 3 else None
    check = drawings and DamageCheck(48, drawings[0] / 48, drawings[1] / 48)
    texts = metadata.text_embeddings
    run = replace(
        recording,
        metadata=replace(metadata, images=images, image_embeddings=texts[before]),
        result_if_finished=replace(
            recording.result, image_embeddings=texts[after], damage_check=check
        ),
    )
    pictures = [{"role": image.role, "label": image.label} for image in images]
    task = {"names": metadata.class_names, "pictures": pictures}
    logs = [{"seen": seen.tolist()} for seen in (before, after)]
    if drawings:
        task["drawings"] = {"pictures": [{"role": "check", "label": 0}] * 48}
        for log, right in zip(logs, drawings, strict=True):
            log["drawings"] = {"seen": [0] * right + [1] * (48 - right)}
    return run, {"task": task, "logs": logs}


def test_the_table_gives_the_judges_verdict(page, recording):
    random = np.random.default_rng(0)
    runs, as_json = zip(*(random_run(recording, random) for _ in range(600)), strict=True)
    script = """
      const { judge } = await import("viewer/verdict.js");
      const { runs, texts } = JSON.parse(given);
      return runs.map((run) => judge(manifest.verdicts, { ...run, texts }));"""
    texts = recording.metadata.text_embeddings.tolist()
    looked_up = evaluate(page, script, json.dumps({"runs": as_json, "texts": texts}))
    verdicts = list(map(judge, runs))
    for found, verdict in zip(looked_up, verdicts, strict=True):
        assert (found["headline"], found["cell"]) == (verdict.headline, verdict_cell(verdict))
        assert "hardly knew" in verdict.headline or {*found["warnings"]} <= {*verdict.warnings}
    kinds = {re.sub(r"\d+|s\b|, (at a cost|and other).*", "", row.headline) for row in verdicts}
    assert len(kinds) == 9  # every headline that the judge has for a run with pictures
    assert len({verdict_cell(verdict)["text"] for verdict in verdicts}) == 4


def test_own_pictures_from_a_refusal_to_an_adapter_and_then_offline(page, server, tiny, tmp_path):
    def large_downloads():
        return {line.split()[1] for line in server.requests if ".bin" in line}

    assert not large_downloads()
    expect(page.locator(".diet-start")).to_have_text(re.compile(r"downloads \d+ MB"))
    unlearn(page)
    expect(page.locator(".diet-search h4")).to_have_count(2)
    expect(page.locator(".diet-start")).to_have_text("Unlearn")
    graphs = evaluate(page, "return manifest.graphs")

    def has_fetched(graph):
        return any(path.endswith(graphs[graph][0]) for path in large_downloads())

    assert not has_fetched("vision")
    page.select_option("[name=source]", "My own pictures")
    unlearn(page, "^Add some pictures")
    (note := tmp_path / "notes.jpg").write_text("no picture")
    upload(page, [*PHOTOS, note, shutil.copy(PHOTOS[0], tmp_path / "again.webp")], "Mug")
    for words in ("cannot read notes.jpg", "again.webp is here already", "“mug” is the concept"):
        expect(page.locator(".diet-live .diet-words")).to_contain_text(words)
    expect(page.locator("#status")).to_contain_text("Ready")
    unlearn(page)
    assert (has_fetched("vision"), has_fetched("text")) == (True, False)

    page.fill("[name=concept]", "<b>Secret")
    page.select_option("[name=method]", "Gradient ascent")
    expect(page.locator("[name=lambda_hyp]")).to_be_hidden()
    unlearn(page)
    expect(page.locator(".diet-live h2")).to_contain_text("“<b>secret”")
    with page.expect_download() as download:
        press(page, "Download the adapter")
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    edited, untouched = (
        embeddings_by_transformers(tiny(), PHOTOS[1::2], adapter)
        for adapter in (tmp_path / "adapter", None)
    )
    press(page, "Change")
    plot = page.locator(".diet-live [data-card=similarity] .diet-canvas")
    page.wait_for_function("(plot) => plot.data?.length === 1", arg=plot.element_handle())
    shown = np.array(plot.evaluate("(plot) => plot.data[0].z"))[6:, 0]
    change = (edited - untouched) @ embed_text(None, ["a photo of a <b>secret."], model=tiny())[0]
    assert abs(change).max() > 0.02
    assert shown == pytest.approx(change, abs=0.002)

    files = {path.relative_to(server.site).as_posix() for path in server.site.rglob("*")}
    requests = {f"GET /my%20lab/{path} HTTP/1.1" for path in {"", *files}}
    assert set(server.requests) <= requests

    page.wait_for_function("caches.match('live/fflate.js')")
    server.server_close()
    page.reload()
    expect(page.locator("[name=concept]")).to_have_value("<b>Secret")
    assert page.evaluate("crossOriginIsolated")
    upload(page, PHOTOS, "teapot")
    page.select_option("[name=method]", "DIET, Euclidean")  # which has not been run before
    unlearn(page)
    page.get_by_role("link", name=LESSONS["drawing"].heading).click()
    press(page, "Run it")
    expect(page.locator(".diet-panels img")).to_have_count(11)


@in_both_runtimes
def test_a_photo_is_read_upright_and_as_python_reads_it(page, tiny, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = Image.open(PHOTOS[0]).resize((3000, 2000))
    photo.rotate(90, expand=True).save(turned := tmp_path / "turned.jpg", exif=exif, quality=95)
    photo.putalpha(Image.linear_gradient("L").resize(photo.size))
    photo.resize((300, 500)).save(transparent := tmp_path / "transparent.png")
    files = [PHOTOS[1], turned, transparent]
    script = """
      const { measurer, filesOfRun } = await import("viewer/training.js");
      const { floats } = await import("viewer/model.js");
      const blobs = given.map((bytes) => new Blob([new Uint8Array(bytes)]));
      const photos = blobs.map((photo, source) => ({ source, photo }));
      const task = { pictures: photos, prompts: ["mug", "a teapot"] };
      const experiment = manifest.experiments["first-run"];
      await model.load(filesOfRun(model, task), job);
      const measure = await measurer(model, task, manifest.rims[1], 0.5, job);
      return (await measure(floats(await model.readFloats(experiment.adapters)))).cosines;"""
    cosines = evaluate(page, script, [list(file.read_bytes()) for file in files])
    texts = embed_text(None, ["mug", "a teapot"], model=tiny())
    assert np.array(cosines) == pytest.approx(embed(None, files, model=tiny()) @ texts.T, abs=0.01)


def test_a_broken_download_a_stop_and_a_lesson(page, server):
    server.most_bytes = 5_000_000
    unlearn(page, "^The download broke off")
    server.most_bytes = None
    page.locator("[name=epochs]").fill("200")
    page.locator("[name=lambda_hyp]").fill("0")
    page.select_option("[name=source]", "samoyed")
    page.evaluate("""new MutationObserver(([{ target }]) => {
      if (target.textContent.startsWith("Training: epoch 1 "))
        document.querySelector(".diet-start + button").click();
    }).observe(document.querySelector("#status"), { childList: true })""")
    unlearn(page, "^Stopped after 2 of 200 epochs")
    expect(page.locator(".diet-live .diet-epoch")).to_have_text("Epoch 2 of 2")

    for name in ("first-run", "matching", "transport", "breaking", "ball"):
        page.get_by_role("link", name=LESSONS[name].heading, exact=True).click()
        expect(page.locator("legend")).to_have_text(LESSONS[name].question)
        page.get_by_role("button", name="Run it live").click()
        expect(page.locator("#lesson-status")).to_contain_text("Trained just now")
        # This model is no SigLIP, so the lesson has to say that the runs disagree with its text.
        expect(page.locator(".diet-explanation h3")).to_contain_text("The usual answer")
        assert not re.search("NaN|[{}]", page.inner_text(".diet-explanation"))
    kept = page.locator("[data-card=results] tbody tr").nth(1).locator("td").nth(2).inner_text()
    expect(page.locator(".diet-paragraphs")).to_contain_text(f"end at {kept} with DIET,")


def test_back_closes_the_camera(page):
    page.get_by_role("link", name="Explore runs").click()
    page.get_by_role("link", name="Unlearn").click()
    page.select_option("[name=source]", "My own pictures")
    press(page, "Take a photo")
    expect(page.locator("dialog")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)


def test_a_device_that_cannot_cope_and_a_page_from_a_disk(page, built, chromium):
    page.evaluate("""() => {
      const failing = "onmessage = ({ ports }) => ports[0].postMessage({ error: 'out of memory' })";
      window.RealWorker = Worker;
      const address = URL.createObjectURL(new Blob([failing]));
      window.Worker = function () { return new RealWorker(address) };
    }""")
    unlearn(page, "^This device could not run the model. The recordings still work")
    page.evaluate("() => { window.Worker = RealWorker }")
    unlearn(page)
    with watched_pages(chromium, address := (built[0] / "index.html").as_uri()) as visit:
        page = visit(f"{address}#tab=unlearn", "nav")
        expect(page.get_by_role("alert")).to_contain_text("Training needs a web server")
        page.get_by_role("link", name="Explore runs").click()
        page.wait_for_selector(".diet-explorer .mark")


@pytest.mark.real_model
def test_the_browser_reads_names_as_siglip_does(chromium, tmp_path):
    prompts = ["a photo of a mug.", "crème brûlée", "o'keeffe, c++ 3.5", "猫犬 ß🐶", "<b>a/b", "!"]
    backbone, files = load_backbone(DEFAULT_MODEL), LiveFiles(tmp_path)
    _write_libraries(files, tmp_path)
    tokenizer = _write_tokenizer(files, backbone, DEFAULT_MODEL)
    script = """async ({ file, dropped, prompt }) => {
      const worker = (window.worker ??= new Worker("live/model-worker.js", { type: "module" }));
      const { port1, port2 } = new MessageChannel();
      file = await (await fetch(file)).blob();
      worker.postMessage({ action: "tokenize", file, dropped, prompt }, [port2]);
      return (await new Promise((resolve) => (port1.onmessage = resolve))).data.result;
    }"""
    with FileServer(tmp_path) as server, watched_pages(chromium, server.address) as visit:
        page = visit(ready="body")
        found = [page.evaluate(script, tokenizer | {"prompt": prompt}) for prompt in prompts]
    padded = [ids + tokenizer["padding"][len(ids) :] for ids in found]
    assert padded == tokenize(backbone, prompts).tolist()
