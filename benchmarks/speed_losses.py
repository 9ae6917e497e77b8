"""The losses, forward and backward."""

import math

import torch
from pytorch_metric_learning import distances
from pytorch_metric_learning.losses import SupConLoss
from timing import PEAK, interleaved, python, ratio, seconds

import concept_geom as cg


def rnc_by_definition(z, y):
    """One pass per j, for all anchors at once."""
    n, others = len(y), ~torch.eye(len(y), dtype=torch.bool, device=y.device)
    similarity, gaps = (-torch.cdist(z, z) / 2)[others].view(n, -1), (y[:, None] - y).abs()[others].view(n, -1)
    weights = similarity.exp()
    total = sum((weights * (gaps >= gaps[:, j, None])).sum(1).log().sum() for j in range(n - 1))
    return (total - similarity.sum()) / (n * (n - 1))


def losses(options, _):
    def batch(n, dims):
        return torch.randn(n, dims, device=options.device, requires_grad=True), torch.rand(n, device=options.device)

    def race(ours, theirs, z, y):
        torch.testing.assert_close(ours(z, y), theirs(z, y), rtol=1e-3, atol=0)
        return interleaved(1 + 5 * options.repeats, lambda: ours(z, y).backward(), lambda: theirs(z, y).backward())[
            :, 1:
        ]

    torch.manual_seed(0)
    ours, loop = race(cg.rnc_loss, rnc_by_definition, *batch(512, 1))
    yield (
        "RnC, n = 512",
        seconds(ours),
        f"the definition's loop, {seconds(loop)}",
        ratio(loop / ours, "{:.0f}×"),
        "≥ 25×",
    )

    half, full = batch(2048, 1), batch(4096, 1)
    works = [lambda b=b: cg.rnc_loss(*b).backward() for b in (half, full)]
    small, large = interleaved(1 + 2 * options.repeats, *works)[:, 1:]
    bound = 4 * math.log(4096) / math.log(2048)
    yield "RnC, n = 4,096", seconds(large), f"n = 2,048, {seconds(small)}", ratio(large / small), f"≤ {bound:.2f}×"
    call = "cg.rnc_loss(torch.randn({0}, 1, requires_grad=True), torch.rand({0})).backward()"
    steps = ["import torch, concept_geom as cg", call.format(8), f"before = {PEAK}", call.format(4096)]
    extra = float(python("; ".join([*steps, f"print({PEAK} - before)"])))
    yield "RnC, n = 4,096, extra memory on a CPU", f"{extra:.0f} MiB", "", "", "< 1 GiB"

    z, y = batch(512, 9)
    library = SupConLoss(temperature=2.0, distance=distances.LpDistance(normalize_embeddings=False))
    ours, theirs = race(cg.supcon_loss, library, z, (10 * y).long())
    yield (
        "SupCon, n = 512, 9 axes",
        seconds(ours),
        f"pytorch-metric-learning, {seconds(theirs)}",
        ratio(theirs / ours),
        "≥ 1.5×",
    )
