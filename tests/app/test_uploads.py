import secrets
import time
from pathlib import Path

import pytest

from app.serving.caches import IDLE_SECONDS, TtlCache
from app.serving.sessions import SessionStore
from benchmarks.load.page_client import RefusedError
from tests.app.conftest import ENDLESS


def on_disk(session, paths):
    contents = {path.read_bytes() for path in session.folder.rglob("*") if path.is_file()}
    return [path.read_bytes() in contents for path in paths]


def flags(birds):
    return sorted(birds[0].parent.with_name("flag").iterdir())[:6]


def shown(page):
    return sorted(one["name"] for one in page.state()["picker"]["pictures"]["thumbnails"])


def use_its_settings(page, run):
    page.act("show", value=run)
    link = page.state()["run"]["link"]
    return page.arrive(fragment=link["fragment"], run=link["run"])["text"]


def test_a_second_upload_adds_and_keeps_the_name(visit, birds):
    page = visit()
    page.add_pictures(birds[:5], "my bird")
    page.act("pictures", **page.send("photos", birds[5:8]))  # before the form has seen the next
    page.add_pictures(birds[8:12])
    assert shown(page) == [path.name for path in birds[:12]]
    assert [page.value(name) for name in ("concept", "shots")] == ["my bird", 6]
    assert page.download(page.make_run()).metadata.count("heldout") == 6


def test_a_runs_settings_bring_back_its_pictures_and_its_start(visit, birds):
    page = visit(shots=2)
    page.upload(birds[:6], "bird", "fruit, house")
    first = page.make_run()
    page.upload(flags(birds), "flag")
    page.choose(start=first)
    second = page.make_run()
    page.upload(birds[6:9], "something else")
    for run in (first, second):
        assert use_its_settings(page, run).endswith("Press Unlearn.")
        again, original = page.download(page.make_run()), page.download(run)
        assert again.metadata.images == original.metadata.images
        assert again.metadata.history == original.metadata.history

    page.act("remove", run=first)
    assert "starts afresh" in use_its_settings(page, second)


def test_a_runs_settings_speak_of_no_more_shots_than_it_has_pictures(visit, birds):
    page = visit(shots=16)
    page.upload(birds[:6], "bird", "fruit, house")
    said = use_its_settings(page, page.make_run())
    assert said.startswith("The run's settings are filled in: DIET, 6 shots")


@pytest.mark.parametrize("is_clicked", [False, True])
def test_a_loaded_run_of_built_in_pictures_can_be_made_again(visit, tmp_path, is_clicked):
    author, reader = visit(shots=2, seed=5), visit()
    author.change("class", "bengal")
    if is_clicked:
        author.estimate()
        author.choose(
            picker=[t["id"] for t in author.state()["picker"]["pictures"]["thumbnails"][-2:]]
        )
    (tmp_path / "run.zip").write_bytes(author.zip_of(run := author.make_run()))
    use_its_settings(reader, reader.load_run(tmp_path / "run.zip")["run"]["id"])
    assert (
        reader.download(reader.make_run()).metadata.images == author.download(run).metadata.images
    )


def test_a_link_to_own_pictures_asks_for_them_and_keeps_its_names(visit, birds):
    page = visit()
    page.upload(flags(birds), "flag")
    text = page.arrive(fragment="#v=3&pictures=own&concept=robin&keep=cup&epochs=1")["text"]
    assert ("first upload some of “robin”" in text, shown(page)) == (True, [])
    page.add_pictures(birds[:4])
    assert page.download(page.make_run()).metadata.class_names == ("robin", "cup")


def test_a_run_from_a_name_alone_is_searched_among_built_in_photos(visit):
    page = visit(family="mute")
    page.change("source", "own")
    page.choose(concept="pug", names="")
    page.act("search", run=page.make_run(), query="", backwards=False)
    while "stop" in (board := page.state()["run"]["search"]):
        time.sleep(0.05)
    (card,) = board["board"]["cards"]
    assert [len(strip["tiles"]) for strip in card["strips"]] == [8, 8, 8]
    assert "of 96 pictures" in card["caption"] and "8% of the results" in card["caption"]


def test_class_folders_survive(visit, lab, birds):
    page = visit()
    names = ["all/owl/1.png", "all/owl/._1.png", "all/hen/1.png"]
    page.act("pictures", **page.send("pictures", birds[:3]) | {"names": names})
    classes = lab.sessions.get(page.visitor).newest_upload.dataset.classes
    assert {name: len(files) for name, files in classes.items()} == {"hen": 1, "owl": 1}


def test_a_bad_upload_loses_nothing(visit, lab, birds):
    page = visit()
    page.upload(birds[:1])
    with pytest.raises(RefusedError, match=r"test_uploads\.py is not a picture"):
        page.upload([Path(__file__)])
    assert lab.sessions.get(page.visitor).newest_upload.files[0].read() == birds[0].read_bytes()


def test_an_upload_over_the_limit_is_refused_as_it_comes(visit, lab, birds, monkeypatch):
    monkeypatch.setattr("app.serving.hosting.PUBLIC_UPLOAD_BYTES", birds[0].stat().st_size + 9)
    page = visit()
    with pytest.raises(RefusedError, match="larger than the limit"):
        page.send("pictures", birds[:2])
    assert on_disk(lab.sessions.get(page.visitor), birds[:2]) == [True, False]


def test_a_claim_whose_answer_was_lost_can_be_made_again(visit, lab, birds):
    page = visit()
    claim = page.send("pictures", birds[:2])
    page.act("pictures", **claim)
    upload = lab.sessions.get(page.visitor).newest_upload
    page.act("pictures", **claim)
    assert lab.sessions.get(page.visitor).newest_upload is upload
    page.arrive(saved={"source": "breeds"})  # as after a reload
    assert page.value("source") == "own"


def test_a_claim_names_only_the_visitors_own_whole_files(visit, birds):
    page = visit()
    claim = page.send("pictures", birds[:1])
    for who, change in ((visit(), {}), (page, {"names": ["a.png", "b.png"]})):
        with pytest.raises(RefusedError, match="did not arrive whole"):
            who.act("pictures", **claim | change)


def test_deleting_takes_an_interrupted_upload_and_refuses_its_rest(visit, lab, birds):
    page = visit()
    page.send("pictures", birds[:2])
    folder = lab.sessions.get(page.visitor).folder
    page.leave()
    with pytest.raises(RefusedError, match="was deleted"):
        page.send("pictures", birds[2:3])
    assert not folder.exists()


def test_uploads_do_not_pile_up_while_a_job_is_active(visit, lab, birds):
    page = visit(**ENDLESS)
    page.upload(birds[:1], "bird", "flag")
    page.press("Unlearn")
    for path in birds[1:4]:
        page.upload([path])
    for path in birds[4:6]:
        page.send("pictures", [path])  # and never claimed
    session = lab.sessions.get(page.visitor)
    assert on_disk(session, birds[:6]) == [True, False, False, True, False, True]
    page.leave()


def test_starting_again_loses_the_old_name_and_going_on_measures_the_first(visit, birds):
    page = visit(shots=2)
    page.upload(birds[:6], "bird", "fruit, house")
    first = page.make_run()
    page.press("Start again with no pictures")
    page.add_pictures(flags(birds))
    assert (page.value("concept"), page.value("names")) == ("", "fruit, house")
    page.choose(concept="flag", start=first)
    metadata = page.download(page.make_run()).metadata
    assert metadata.concepts == ("flag", "bird")
    assert len(metadata.rows("heldout", 1)) == 4


def test_photos_leave_half_to_test_on_and_get_names_to_keep(visit, birds):
    page = visit()
    page.act("pictures", **page.send("photos", birds[:12]))
    page.arrive()
    page.choose(concept="mug")
    metadata = page.download(page.make_run()).metadata
    assert (metadata.count("shot"), metadata.count("heldout")) == (6, 6)
    assert "keyboard" in metadata.retain


def test_an_idle_visitors_files_are_deleted():
    sessions = SessionStore()
    session = sessions.get(name := secrets.token_hex(16))
    (session.folder / "a.png").touch()
    sessions.sweep(time.monotonic())
    assert session.folder.exists()
    thumbnails = TtlCache(100, len)
    thumbnails.put("a.png", b"small")
    sessions.sweep(time.monotonic() + IDLE_SECONDS + 1)
    assert not session.folder.exists()
    assert sessions.get(name).token != session.token
    assert thumbnails.get("a.png") is None


def test_an_open_page_that_only_watches_counts_as_idle(visit, lab):
    page = visit()
    page.make_run()
    seen = lab.sessions.get(page.visitor).last_seen
    page.state()
    assert lab.sessions.get(page.visitor).last_seen == seen
