"""Training is killed at chosen moments, in a process of its own, and resumed."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from concept_geom.cli.app import main


def train_until(arguments, moment, count, how):
    """Dies at the `count`-th training step, or halfway through the `count`-th write of a file."""
    from concept_geom.training.callbacks import FiniteLoss

    calls = iter(range(1, 10_000))

    def maybe_die():
        if next(calls) == count:
            os.kill(os.getpid(), how)

    def half_written(descriptor, fsync=os.fsync):
        partial = [
            p for folder in (arguments[-1], os.environ["CONCEPT_GEOM_CACHE"]) for p in Path(folder).rglob("*.partial")
        ]
        if any(moment in path.name for path in partial):
            content = partial[0].read_bytes()
            partial[0].write_bytes(content[: len(content) // 2])
            maybe_die()
            partial[0].write_bytes(content)
        fsync(descriptor)

    if moment == "step":
        FiniteLoss.after_step = lambda self: maybe_die()
    elif moment == "full disk":
        FiniteLoss.after_step = lambda self: (
            next(calls) == count and resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        )
    else:
        os.fsync = half_written
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["CONCEPT_GEOM_CACHE"] = arguments[-1] + "-cache"
    main(arguments)


def arguments_for(photos, out):
    options = ["-c", "color", "-c", "scale", "--epochs", "3", "--device", "cpu", "--out", str(out)]
    return ["train", str(photos / "labels.csv"), *options]


@pytest.fixture(scope="module")
def uninterrupted(cli, photos, tmp_path_factory):
    assert cli(*arguments_for(photos, out := tmp_path_factory.mktemp("straight"))).code == 0
    return out


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    # Each run would import these on its way, which takes longer than its training.
    context.set_forkserver_preload(["concept_geom.runs", "torch._dynamo", "sklearn.cluster", "scipy.stats"])
    return context


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("moment", "count", "how", "exit_code"),
    [
        ("entry-", 1, signal.SIGKILL, -9),  # the image cache
        ("step", 2, signal.SIGKILL, -9),  # before any checkpoint
        ("step", 8, signal.SIGINT, 130),
        ("state.safetensors", 2, signal.SIGKILL, -9),
        ("model.json", 1, signal.SIGKILL, -9),
        ("report.html", 1, signal.SIGKILL, -9),
        ("full disk", 8, None, 1),
    ],
)
@pytest.mark.usefixtures("blank_plots")
def test_resuming_ends_with_the_same_weights(
    cli, photos, uninterrupted, processes, tmp_path, monkeypatch, moment, count, how, exit_code
):
    arguments = arguments_for(photos, out := tmp_path / "run")
    (process := processes.Process(target=train_until, args=(arguments, moment, count, how))).start()
    process.join(120)
    assert process.exitcode == exit_code
    if (out / "checkpoint/state.safetensors").exists():
        assert "--resume" in cli(*arguments).err

    monkeypatch.setenv("CONCEPT_GEOM_CACHE", f"{out}-cache")
    assert cli(*arguments, "--resume").code == 0
    for name in ("model.safetensors", "metrics.json", "history.csv"):
        assert (out / name).read_bytes() == (uninterrupted / name).read_bytes()
    assert not list(tmp_path.rglob("*.partial")) and not (out / "checkpoint").exists()


def test_resuming_refuses_other_data_or_settings(cli, own_photos, uninterrupted):
    next((own_photos / "my images").iterdir()).write_bytes(
        sorted((own_photos / "my images").iterdir())[0].read_bytes() + b"0"
    )
    outcome = cli(*arguments_for(own_photos, uninterrupted), "--lr", 0.1, "--resume")
    assert outcome.code == 2 and "images differ" in outcome.err and "lr was 0.003, and is now 0.1" in outcome.err


def test_a_second_run_on_one_folder_is_refused(cli, photos, tmp_path):
    with FileLock(tmp_path / ".lock"):
        outcome = cli(*arguments_for(photos, tmp_path), "--overwrite")
    assert outcome.code == 2 and "Another process" in outcome.err and not list(tmp_path.glob("[!.]*"))
