"""The laws of editing, on trained models of one branch and of several."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import concept_geom as cg

SPECS = ["animal", "size", "hue:circular=360"]
LABELS = {
    "animal": st.sampled_from(["cat", "dog", "yak", "007"]),
    "size": st.floats(2.1, 8.9),
    "hue": st.floats(0, 359.9),
}
names = st.sampled_from(list(LABELS))
pytestmark = pytest.mark.filterwarnings("ignore:.*outside the trained range")


@pytest.fixture(scope="module", params=["together", "branch", "finetune"])
def grown(request, three_kinds):
    """The models after each step of growing: one step, or a concept at a time."""
    labels, vectors = three_kinds
    if request.param == "together":
        return [cg.fit(cg.read(labels, SPECS, embeddings=vectors), epochs=15)]
    models = [cg.fit(cg.read(labels[["animal"]], SPECS[0], embeddings=vectors), epochs=10)]
    for spec in SPECS[1:]:
        only = labels[[spec.partition(":")[0]]]
        models.append(models[-1].extend(cg.read(only, spec, embeddings=vectors), request.param, epochs=15))
    return models


@pytest.fixture(scope="module")
def model(grown):
    return grown[-1]


@pytest.fixture(scope="module")
def features(model, three_kinds):
    return model.embed(three_kinds[1][:20]).double()


def test_each_concept_is_learned(model, three_kinds):
    scores = model.evaluate(cg.read(three_kinds[0], SPECS, embeddings=three_kinds[1]))
    assert scores["split"] == "test" and 80 < scores["rows"] < 100 and scores["composition"]["sim"] > 0.9
    assert scores["concepts"]["animal"]["accuracy"] == 1
    assert scores["concepts"]["size"]["mae"] < 0.3 and scores["concepts"]["hue"]["mae"] < 10


def test_old_axes_stay_and_all_are_orthonormal(grown):
    for before, after in zip(grown, grown[1:]):
        for name, axes in before.axes.items():
            assert torch.equal(after.axes[name][: len(axes)], axes) and not after.axes[name][len(axes) :].any()
    basis = torch.cat(list(grown[-1].axes.values()), 1)
    torch.testing.assert_close(basis.T @ basis, torch.eye(6))


@given(st.fixed_dictionaries(LABELS))
def test_decoding_undoes_encoding(model, features, labels):
    for made in (model.compose(labels), model.edit(features, labels)):
        decoded = model.decode(made)
        assert (decoded.animal == labels["animal"]).all()
        np.testing.assert_allclose(decoded["size"], labels["size"], atol=1e-4)
        np.testing.assert_allclose(decoded.hue, labels["hue"], atol=1e-2)


@given(names, st.fixed_dictionaries(LABELS))
def test_a_change_leaves_the_other_concepts(model, features, name, labels):
    changed = [model.edit(features, {name: labels[name]}), model.remove(features, name)]
    changed += [model.transfer(features, features.flip(0), name)]
    changed += [model.shift(features, {name: labels[name]})] if name != "animal" else []
    before = model.coefficients(features)
    for after in map(model.coefficients, changed):
        for other in set(LABELS) - {name}:
            torch.testing.assert_close(after[other], before[other], atol=1e-4, rtol=0)


@given(st.sampled_from(["size", "hue"]), st.floats(-400, 400))
def test_a_shift_moves_by_its_amount_and_its_inverse_cancels(model, features, name, amount):
    shifted = model.shift(features, {name: amount})
    miss = model.decode(shifted)[name] - model.decode(features)[name] - amount
    np.testing.assert_allclose((miss + 180) % 360 - 180, 0, atol=1e-2)
    torch.testing.assert_close(model.shift(shifted, {name: -amount}), features, atol=1e-3, rtol=0)


@given(st.permutations(list(LABELS)), st.fixed_dictionaries(LABELS))
def test_edits_of_different_concepts_commute(model, features, order, labels):
    one_by_one = features
    for name in order:
        one_by_one = model.edit(one_by_one, {name: labels[name]})
    torch.testing.assert_close(one_by_one, model.edit(features, labels), atol=1e-4, rtol=0)


def test_operations_match_their_definitions(model, features):
    mean, axes, z = model.mean.double(), model.axes["hue"].double(), model.coefficients(features)
    other, close = features.flip(0), lambda ours, theirs: torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
    close(model.add(features, other), mean + (features - mean) + (other - mean))
    close(model.subtract(features, other), mean + (features - mean) - (other - mean))
    close(model.remove(features, "hue"), features - z["hue"] @ axes.T)
    close(model.transfer(features, other, "hue"), features + (z["hue"].flip(0) - z["hue"]) @ axes.T)
    close(model.reconstruct(features), mean + sum(z[name] @ model.axes[name].double().T for name in z))


def test_search_in_chosen_concepts_ignores_the_rest(model, three_kinds):
    labels, gallery = three_kinds[0], model.embed(three_kinds[1])
    found = model.search(model.compose({"hue": 1}), gallery, k=20, concepts=["hue"])
    assert found["rank"].tolist() == list(range(1, 21)) and found.distance.is_monotonic_increasing
    hues = labels.hue[found.match]
    assert ((hues < 30) | (hues > 330)).all() and (hues > 330).any() and labels.animal[found.match].nunique() > 1
    assert model.search(gallery[:9], gallery, k=1).match.tolist() == list(range(9))


def test_saving_keeps_every_branch(model, three_kinds, tmp_path):
    model.save(tmp_path)
    assert (
        cg.load(tmp_path)
        .predict(three_kinds[1], confidence=True)
        .equals(model.predict(three_kinds[1], confidence=True))
    )


def test_a_new_branch_changes_no_old_prediction(three_kinds):
    labels, vectors = three_kinds
    old = cg.fit(cg.read(labels, SPECS[:2], embeddings=vectors), epochs=5)
    new = old.extend(cg.read(labels, SPECS[2], embeddings=vectors), "branch", epochs=5)
    assert new.predict(vectors, confidence=True).drop(columns="hue").equals(old.predict(vectors, confidence=True))
