"""Two processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import distributed_job
import pytest
import torch
from safetensors.torch import load_file

import concept_geom as cg

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_train_as_one_with_one_writer_and_one_voice(photos, tmp_path):
    run = tmp_path / "run"
    train = ["train", photos / "labels.csv", "-c", "color", "--epochs", 4, "--device", "cpu", "--out", run, "--json"]
    done = torchrun(distributed_job.__file__, tmp_path, *train)

    alone = distributed_job.short_fits()
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in range(2))
    assert len(alone) == 12
    for name, expected in alone.items():
        assert torch.equal(first[name], second[name]) and expected.any(), name
        tolerance = 1e-4 if "gradients" in name else 2e-2
        assert (first[name] - expected).norm() < tolerance * expected.norm(), name

    assert json.loads(done.stdout)["concepts"]["color"]["accuracy"] > 0.9 and done.stderr.count("epoch 4/4") == 1
    assert len(cg.load(run).history) == 4 and not (run / "checkpoint").exists()


@pytest.mark.parametrize("flags", [["--method", "nash"], ["--method", "imtl"]])
def test_what_cannot_be_shared_out_is_refused(cli, photos, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    outcome = cli("train", photos / "labels.csv", "-c", "color", "--out", tmp_path, *flags)
    assert outcome.code == 2 and "can't run on 2 processes" in outcome.err
