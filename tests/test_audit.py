import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import concept_geom as cg
from concept_geom.data.cells import cyclic_seen, hidden_in_turn
from concept_geom.geometry.factorization import CellSums, fit_additive
from concept_geom.geometry.repair.rule import fit_rule
from concept_geom.geometry.unseen.coverage import collect_next, separate_groups


def frame(cells):
    return pd.DataFrame(cells, columns=list("abc"[: cells.shape[1]]))


def grid_rows(sizes, per_cell):
    return np.repeat(np.indices(sizes).reshape(len(sizes), -1).T, per_cell, 0)


@settings(max_examples=20)
@given(st.integers(3, 60), st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
@example(3, 0, np.float32)
@example(60, 0, np.float32)
def test_proposition_3_3_two_cells_per_value_recover_an_exact_sum(n, seed, dtype):
    random = np.random.default_rng(seed)
    first, noise = random.normal(size=(2, n, 2 * n + 10))
    first, second = first - first.mean(0), (slanted := first[random.permutation(n)] + noise) - slanted.mean(0)
    seen, unseen = (np.argwhere(mask) for mask in (cyclic_seen(n, n, 2), ~cyclic_seen(n, n, 2)))
    features, new = ((5 + first[cells[:, 0]] + second[cells[:, 1]]).astype(dtype) for cells in (seen, unseen))

    parts = cg.factorize(features, frame(seen))
    np.testing.assert_allclose(parts.vectors["a"], first, atol=1e-4)
    np.testing.assert_allclose(parts.vectors["b"], second, atol=1e-4)
    np.testing.assert_allclose(parts.compose(frame(unseen)), new, atol=1e-4)
    for method in ("oblique", "default"):
        assert (parts.predict(new, method).to_numpy() == unseen).all()


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_concept_along_a_line_holds(noise):
    random, cells = np.random.default_rng(0), grid_rows([10, 10], 12)
    features = random.normal(size=(10, 32))[cells[:, 0]] + np.outer(cells[:, 1], random.normal(size=32) / 4)
    report = cg.audit(features + noise * random.normal(size=features.shape), frame(cells), seen_per_value=2)
    assert report["zero_shot"]["additive"]["mean"] == 1 and report["zero_shot"]["oblique"]["concepts"]["b"] < 0.5
    assert report["zero_shot"]["default"]["mean"] == 1 and report["grades"] == {"a": "holds", "b": "holds"}


def test_one_vector_per_cell_is_decodable_but_does_not_hold():
    random, cells = np.random.default_rng(0), grid_rows([10, 10], 12)
    features = random.normal(size=(10, 10, 256))[tuple(cells.T)] + 0.1 * random.normal(size=(1200, 256))
    report = cg.audit(features, frame(cells), seen_per_value=4)
    assert report["decodability"]["mean"] > 0.99 and "fails" in report["verdict"][0]
    assert all(abs(scores["mean"] - 0.1) < 0.1 for scores in report["zero_shot"].values())


def test_noise_scores_chance_everywhere_so_nothing_leaks():
    cells = grid_rows([5, 5], 24)
    report = cg.audit(np.random.default_rng(0).normal(size=(600, 700)), frame(cells), seen_per_value=3)
    scores = [report["decodability"], *report["seen"].values(), *report["zero_shot"].values()]
    assert all(abs(score["mean"] - 0.2) < 0.09 for score in scores)
    low, high = report["intervals"]["zero_shot.default.mean"]
    assert low < report["zero_shot"]["default"]["mean"] < high


def test_the_classifiers_never_see_an_unseen_cell():
    random, cells = np.random.default_rng(0), grid_rows([6, 6], 10)
    features = cells @ random.normal(size=(2, 12)) + random.normal(size=(360, 12))
    spoiled = np.where(
        cyclic_seen(6, 6, 3)[tuple(cells.T)][:, None], features, 100 * random.normal(size=features.shape)
    )
    labels = frame(cells).assign(split=np.where(np.arange(360) % 5, "train", "test"))
    assert cg.audit(features, labels, seen_per_value=3)["seen"] == cg.audit(spoiled, labels, seen_per_value=3)["seen"]


def embedding_of(kind, cells, random):
    summed = sum(random.normal(size=(levels.max() + 1, 16))[levels] for levels in cells.T)
    noise = random.normal(size=summed.shape)
    return {"perfect": summed, "noisy": summed + noise, "useless": noise, "constant": 0 * summed}[kind]


@settings(max_examples=12)
@given(
    st.sampled_from(["perfect", "noisy", "useless", "constant"]),
    st.tuples(st.integers(2, 5), st.integers(2, 5)),
    st.sampled_from([(30, 30), (95, 15)]),
    st.booleans(),
    st.integers(0, 99),
)
@example("perfect", (2, 2), (30, 30), False, 0)
@example("perfect", (2, 2), (95, 15), True, 0)
@example("constant", (2, 2), (95, 15), True, 0)
def test_the_verdict_fits_the_embedding_on_any_grid(kind, sizes, rows, one_cell, seed):
    cells = grid_rows(sizes, 1)
    cells = cells.repeat(np.where(cells[:, 0] == cells[:, 1], *rows), 0)
    holdout = [{"a": 0, "b": 0}] if one_cell else None
    report = cg.audit(embedding_of(kind, cells, np.random.default_rng(seed)), frame(cells), holdout=holdout, seed=seed)
    allowed = {"perfect": {"holds"}, "noisy": {"holds", "holds partly", "unclear"}}.get(kind, {"absent", "unclear"})
    assert set(report["grades"].values()) <= allowed
    assert (report["command"] is not None) == ("holds partly" in report["grades"].values())
    assert all(control < 0.9 for path, control in report["controls"].items() if ".concepts." in path)


@given(st.tuples(st.integers(2, 8), st.integers(2, 8)), st.integers(0, 999))
def test_each_cell_that_can_be_spared_is_hidden_once_and_no_level_starves(sizes, seed):
    random, cells = np.random.default_rng(seed), grid_rows(sizes, 1)
    cells = cells[(random.random(len(cells)) < 0.7) | (cells == 0).all(1)]
    counts = random.choice([1, 2, 40], len(cells))

    def sound(kept):
        whole, left = ([np.bincount(own, counts * mask, 8) for own in cells.T] for mask in (1, kept))
        connected = kept.any() and len(separate_groups(cells[kept], sizes)) == len(separate_groups(cells, sizes))
        return connected and (np.array(left) >= np.minimum(15, np.array(whole) / 3) - 1e-9).all()

    rounds = hidden_in_turn(cells, counts, sizes, seed)
    assert all(sound(~hidden) for hidden in rounds)
    assert sum(rounds, np.zeros(len(cells))).tolist() == [sound(~alone) for alone in np.eye(len(cells), dtype=bool)]


def test_seeds_agree_and_the_interval_covers_the_choice_of_cells():
    random, cells = np.random.default_rng(0), grid_rows([7, 4], 30)
    features = embedding_of("noisy", cells, random) + 1.2 * random.normal(size=(7, 4, 16))[tuple(cells.T)]
    reports = [cg.audit(features, frame(cells), seed=seed) for seed in range(3)]
    means = [report["zero_shot"]["default"]["mean"] for report in reports]
    low, high = reports[0]["intervals"]["zero_shot.default.mean"]
    # Cells here differ far more than in photographs, and a single deal of them spans 0.11 over these seeds.
    assert np.ptp(means) < 0.06 and low < min(means) and max(means) < high
    assert high - low > 2 * 2 * 1.96 * np.sqrt(0.25 / len(cells))  # twice what independent rows would give
    assert reports[0]["holdout"]["rounds"] > 8
    assert not reports[0].cells.cell_seen.any() and reports[0]["rows"]["zero_shot"] == len(cells)


def test_the_default_is_the_rule_that_repair_ships():
    cells = grid_rows([4, 4], 20)
    features = embedding_of("noisy", cells, np.random.default_rng(0)) + np.random.default_rng(1).normal(size=(320, 16))
    test = (np.arange(320) % 2 == 0) | (cells[:, 0] == cells[:, 1])
    report = cg.audit(features, frame(cells).assign(split=np.where(test, "test", "train")))
    unseen = cells[:, 0] == cells[:, 1]
    right = fit_rule(features[~test], cells[~test], [4, 4]).predict(features[unseen]) == cells[unseen]
    assert report["zero_shot"]["default"]["mean"] == right.mean() < 1


@pytest.mark.parametrize("choice", [{}, {"seen_per_value": 2}])
def test_collect_next_lists_what_the_table_lacks_and_not_what_was_hidden(choice):
    cells = grid_rows([4, 4], 1).repeat([0, 2] + [20] * 14, 0)
    coverage = cg.audit(embedding_of("noisy", cells, np.random.default_rng(0)), frame(cells), **choice)["coverage"]
    assert coverage["collect_next"] == [{"a": 0, "b": 0}, {"a": 0, "b": 1}]
    assert (coverage["collect_next_has"], coverage["collect_next_rows"]) == ([0, 2], [19, 17])


def test_suggested_cells_lower_the_error_more_than_random_ones():
    random, n = np.random.default_rng(0), 16
    seen, errors = cyclic_seen(n, n, 2), {"suggested": [], "random": []}
    start, unseen = np.argwhere(seen), np.argwhere(~seen)
    suggested = collect_next(start, np.ones(len(start)), [n, n], unseen, 6)
    for _ in range(30):
        truth = random.normal(size=(n, 1, 20)) + random.normal(size=(1, n, 20))
        observed = truth + random.normal(size=truth.shape)
        for name, extra in {"suggested": suggested, "random": random.permutation(unseen)[:6]}.items():
            cells, remaining = np.r_[start, extra], ~seen
            remaining[tuple(extra.T)] = False
            fit = fit_additive(
                CellSums.of(cells, np.zeros(20), [(observed[tuple(cells.T)], np.arange(len(cells)))]), [n, n]
            )
            errors[name].append(np.square(fit.compose(np.argwhere(remaining)) - truth[remaining]).mean())
    assert np.mean(errors["suggested"]) < 0.9 * np.mean(errors["random"])


def test_a_long_tailed_catalog_of_three_concepts():
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, 81)
    cells = np.c_[random.choice(80, 1200, p=shares / shares.sum()), random.integers([5, 3], size=(1200, 2))]
    features = sum(random.normal(size=(80, 48))[column] for column in cells.T) + 0.3 * random.normal(size=(1200, 48))
    report = cg.audit(features, frame(cells).astype({"a": str}), ["a:categorical", "b", "c"])
    assert report["zero_shot"]["additive"]["mean"] > 0.97 and report["linearity"]["r2"] > 0.9
    assert set(report["grades"].values()) == {"holds"}
    assert len(report["by_pair"]) == 3 and all(pair["coverage"]["seen"] for pair in report["by_pair"].values())


def test_scores_that_cannot_be_computed_are_null_with_a_reason():
    cells = np.repeat(np.argwhere(cyclic_seen(8, 8, 2)), 4, 0)
    thin = cg.audit(np.random.default_rng(0).normal(size=(64, 5)), frame(cells))
    assert thin["linearity"]["r2_cells"] is None and "spare cells" in thin["reasons"]["linearity.r2_cells"]
    flat = cg.audit(np.ones((90, 5)), frame(grid_rows([3, 3], 10)))
    assert flat["linearity"]["r2"] is None and flat["orthogonality"]["mean_abs_cos"] is None
    assert "lacks some of the concepts" in flat._repr_html_()


def test_separate_groups_are_named_with_the_cells_that_join_them():
    cells = grid_rows([4, 4], 4)
    labels = frame(cells).assign(split=np.where(cells[:, 0] // 2 == cells[:, 1] // 2, "train", "test"))
    report = cg.audit(cells.astype(float), labels)
    assert report["coverage"]["groups"] == [{"a": [0, 1], "b": [0, 1]}, {"a": [2, 3], "b": [2, 3]}]
    bridge = report["coverage"]["collect_next"][0]
    assert bridge["a"] // 2 != bridge["b"] // 2 and report["zero_shot"]["projection"]["mean"] is None
    assert "can't show" in report["verdict"][0] and "2 separate groups" in report["verdict"][1]


def test_an_id_column_is_refused():
    ids = np.arange(100_000)
    for column in (ids, [f"id{n}" for n in ids]):
        with pytest.raises(cg.InputError, match="ID column"):
            cg.audit(np.ones((100_000, 1)), pd.DataFrame({"id": column, "b": ids % 2}))


def test_rare_values_that_are_missed_on_unseen_cells_lower_the_grade():
    """The two common hats look the same on everyone, and the three rare ones look different on each person."""
    random = np.random.default_rng(0)
    person, hat = np.arange(6000) % 6, random.choice(5, 6000, p=[0.47, 0.47, 0.02, 0.02, 0.02])
    looks = random.normal(size=(6, 5, 40))
    looks[:, :2] = 3 * looks[:1, :2]
    vectors = 3 * random.normal(size=(6, 40))[person] + looks[person, hat] + 0.1 * random.normal(size=(6000, 40))
    report = cg.audit(vectors, frame(np.c_[person, hat]))
    assert report["zero_shot"]["default"]["concepts"]["b"] > 0.93
    assert report["grades"]["b"] in ("holds partly", "fails") and "counting alike" in report["verdict"][2]
