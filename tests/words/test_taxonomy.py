import pytest
import torch

from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import drain
from diet_core.words.taxonomy import VOCABULARY, ForgottenNames, get_taxonomy
from diet_core.words.vocabulary import entries, prompts, rows_meaning


@pytest.mark.parametrize(
    ("name", "same", "other"),
    [
        ("Persian", "persian cat", "siamese cat"),
        ("californian poppy", "california poppy", "corn poppy"),
        ("pug-dog", "pug", "dog"),
    ],
)
def test_a_name_is_told_from_its_relatives(name, same, other):
    meant = {entries()[row].name for row in rows_meaning(name)}
    assert same in meant
    assert other not in meant


@pytest.mark.real_model
def test_the_shipped_features_are_those_of_todays_prompts():
    encoder = drain(load_encoder(DEFAULT_MODEL))
    assert VOCABULARY.count_uncached(encoder) == 0
    shipped = drain(get_taxonomy(encoder)).embeddings
    assert len(shipped) == len(prompts())
    rows = [0, 900, 1700, 2600, -1]
    fresh = drain(encoder.encode_text([prompts()[row] for row in rows]))
    assert (shipped[rows] * fresh).sum(-1).min() > 0.995


@pytest.mark.real_model
def test_pictures_of_pugs_find_dogs(recording):
    taxonomy = drain(get_taxonomy(drain(load_encoder(DEFAULT_MODEL))))
    pugs = torch.tensor(recording.metadata.image_embeddings[:16])
    relatives = taxonomy.relatives_by_pictures("pug", pugs, ForgottenNames.of(["pug"]))
    assert entries()[relatives.parent].name == "dog"
    names = {entries()[row].name for row in relatives.look_alikes}
    assert "french bulldog" in names
    assert "pug" not in names
    assert (
        taxonomy.relatives_by_pictures("animal", pugs, ForgottenNames.of(["animal"])).parent is None
    )
