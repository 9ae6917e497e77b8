"""Both losses against the plain loops of their definitions, in value and gradient."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import concept_geom as cg


def similarities(z, i, temperature):
    squared = (z - z[i]).square().sum(1)
    return -torch.where(squared > 0, squared, 1).sqrt() * (squared > 0) / temperature


def plain_rnc(z, y, temperature=2.0, period=None):
    y = (y.double() * 10).round()  # in whole tenths, the gaps are exact
    period = period and round(period * 10)
    terms = []
    for i in range(len(y)):
        s, gaps, others = similarities(z, i, temperature), (y - y[i]).abs(), torch.arange(len(y)) != i
        gaps = torch.minimum(gaps % period, period - gaps % period) if period else gaps
        terms += [s[others & (gaps >= gaps[j])].logsumexp(0) - s[j] for j in range(len(y)) if j != i]
    return torch.stack(terms).mean()


def plain_supcon(z, y, temperature=2.0):
    terms = []
    for i in range(len(y)):
        s, others = similarities(z, i, temperature), torch.arange(len(y)) != i
        if (positives := others & (y == y[i])).any():
            terms.append((s[others].logsumexp(0) - s[positives]).mean())
    return torch.stack(terms).mean() if terms else z.sum() * 0


def assert_same(fast, plain, z, y, tolerance=1e-9, **options):
    ours, theirs = z.clone().requires_grad_(), z.double().clone().requires_grad_()
    value, expected = fast(ours, y, **options), plain(theirs, y, **options)
    (value + expected).backward()
    torch.testing.assert_close(value.double(), expected, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(ours.grad.double(), theirs.grad, atol=tolerance, rtol=tolerance)


@st.composite
def batches(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    n, dims = draw(st.sampled_from([2, 3, 7, 30])), draw(st.sampled_from([1, 2, 9]))
    z = torch.randn(n, dims, generator=generator, dtype=torch.float64) * draw(st.sampled_from([1e-3, 1, 2e3]))
    step = draw(st.sampled_from([1, 0.1, 45]))
    labels = torch.randint(draw(st.sampled_from([1, 3, 12])), (n,), generator=generator)
    return z + draw(st.sampled_from([0, 1e3])), labels.to(draw(st.sampled_from([torch.float32, torch.float64]))) * step


@given(batches(), st.sampled_from([None, 360.0, 0.7]))
def test_rnc_equals_the_loop(batch, period):
    assert_same(cg.rnc_loss, plain_rnc, *batch, period=period)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("period", [None, 24])
@pytest.mark.parametrize(("unit", "start"), [(0.1, 0), (1e-9, 0), (1 / 3, -2), (0.01, 20), (torch.pi / 12, 0)])
def test_the_labels_unit_changes_nothing(unit, start, period, dtype):
    z = torch.randn(48, 2, generator=torch.Generator().manual_seed(0))
    steps = torch.arange(48) % 24
    scaled = cg.rnc_loss(z, (start + unit * steps.double()).to(dtype), period=period and period * unit)
    assert scaled == pytest.approx(cg.rnc_loss(z, steps, period=period))


@given(batches())
def test_supcon_equals_the_loop(batch):
    assert_same(cg.supcon_loss, plain_supcon, *batch)


both = pytest.mark.parametrize(("fast", "plain"), [(cg.rnc_loss, plain_rnc), (cg.supcon_loss, plain_supcon)])


@both
def test_far_points_at_a_low_temperature(fast, plain):
    z = torch.tensor([[0.0], [1], [100], [101]])
    for labels in ([0, 1, 1, 3], [0, 0, 1, 1], [3, 0, 2, 0]):
        assert_same(fast, plain, z, torch.tensor(labels), tolerance=1e-3, temperature=0.07)


@both
def test_float32_rows_with_a_large_offset(fast, plain):
    z = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)) + 1e3
    assert_same(fast, plain, z, torch.arange(40) % 5, tolerance=1e-4)


@both
@pytest.mark.parametrize("dims", [1, 3])
def test_identical_rows_have_finite_gradients(fast, plain, dims):
    assert_same(fast, plain, torch.ones(6, dims).double(), torch.arange(6) % 2)


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_neither_overflows_nor_rounds_labels(fast, plain, dtype):
    z = (torch.randn(12, 2, generator=torch.Generator().manual_seed(0)) * 1e4).to(dtype)
    y = 1e8 + torch.arange(12).double() % 4
    with torch.autocast("cpu", torch.bfloat16):
        assert fast(z, y).item() == pytest.approx(plain(z.double(), y).item(), rel=1e-5)


@both
def test_missing_labels_drop_their_rows(fast, plain):
    z = torch.randn(6, 2, generator=torch.Generator().manual_seed(0)).double()
    y = torch.tensor([0, torch.nan, 1, 1, torch.nan, 0])
    assert fast(z, y).item() == pytest.approx(plain(z[~y.isnan()], y[~y.isnan()]).item())


@pytest.mark.parametrize(
    ("loss", "labels"),
    [(loss, labels) for loss in (cg.rnc_loss, cg.supcon_loss) for labels in ([], [1.0], [torch.nan] * 3)]
    + [(cg.supcon_loss, [0, 1, 2, 3])],
)
def test_nothing_to_compare_gives_a_zero_on_the_graph(loss, labels):
    z = torch.randn(len(labels), 2, requires_grad=True)
    value = loss(z, torch.tensor(labels))
    value.backward()
    assert value == 0 and not z.grad.any()


def test_labels_of_many_sizes_keep_their_order():
    z = torch.randn(12, 2, generator=torch.Generator().manual_seed(0))
    powers = 10 ** torch.tensor([0, 1, 2, 3, 9])
    assert cg.rnc_loss(z[:5], powers.double() / 1e9) == pytest.approx(cg.rnc_loss(z[:5], powers))
    assert cg.rnc_loss(z, 1e7 + torch.arange(12.0)) == pytest.approx(cg.rnc_loss(z, torch.arange(12)))


def test_circular_labels_meet_across_the_seam():
    z = torch.tensor([0.0, 0.2, 5.0])
    assert cg.rnc_loss(z, torch.tensor([359, 1, 100]), period=360) == pytest.approx(
        cg.rnc_loss(z, torch.tensor([-1, 1, 100]))
    )


@pytest.mark.parametrize("loss", [cg.rnc_loss, partial(cg.rnc_loss, period=3.0), cg.supcon_loss])
@pytest.mark.parametrize("dims", [1, 3])
@pytest.mark.parametrize("labels", [torch.arange(12) % 4, torch.tensor([0, 1, 2, torch.nan] * 3)])
def test_fastai_tensors_give_the_plain_value_and_gradient(loss, dims, labels):
    from fastai.torch_core import TensorCategory, TensorImage

    z = torch.randn(12, dims, generator=torch.Generator().manual_seed(0))
    plain, typed = z.clone().requires_grad_(), TensorImage(z.clone()).requires_grad_()
    expected, value = loss(plain, labels), loss(typed, TensorCategory(labels))
    (expected + value).backward()
    assert type(value) is torch.Tensor and torch.equal(value, expected) and torch.equal(typed.grad, plain.grad)


def test_pooling_takes_fastai_tensors_from_the_refresh_to_the_loss():
    from fastai.torch_core import TensorCategory, TensorImage

    def results(as_image, as_category):
        features = as_image(torch.randn(40, 6, generator=torch.Generator().manual_seed(0))).requires_grad_()
        pool, labels = cg.OrthogonalPooling(6, {"shape": 2, "size": 1}), as_category(torch.arange(40) % 4)
        pool.refresh(features)
        stability = pool.refresh(features[:30].split(16))
        z = pool(features)
        value = cg.supcon_loss(z["shape"], labels) + cg.rnc_loss(z["size"], labels)
        value.backward()
        assert all(type(buffer) is torch.Tensor for buffer in pool.buffers())
        return [part.tolist() for part in (stability, pool.mean, pool.basis, *z.values(), value, features.grad)]

    assert results(TensorImage, TensorCategory) == results(torch.clone, torch.clone)
