"""The input path with no encoder behind it, beside a DataLoader. Linux only, as it confines itself to some cores."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image
from plain_embedding import Photos, paths_in
from speed_embedding import table_of
from timing import interleaved, ratio
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms

from concept_geom.data.inputs.pixels import Preprocessing
from concept_geom.data.sources import as_inputs
from concept_geom.processes import core_count, process_count, rank
from concept_geom.training.batches import Batches
from concept_geom.training.distributed import from_each, join_processes

BATCH, IMAGES_A_CORE, PROCESSES = 64, 512, 2
OUR_CROP = Preprocessing("images", (3, 224, 224), "crop", 0.875, "bilinear", precision="auto")
THEIR_CROP = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()])


@contextmanager
def on_cores(count):
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, sorted(cores)[:count])
    torch.set_num_threads(count)
    yield
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(threads)


def spread_over(sources, cores):
    """As many for each core, from all over the list, and repeated if it is short."""
    return [sources[row] for row in np.linspace(0, len(sources) - 1, IMAGES_A_CORE * cores).astype(int)]


def rates(given, dataset, device, repeats):
    """Images a second on each core, until they are on the device: ours, and a DataLoader's."""
    inputs, rows, processes = as_inputs(given), np.arange(len(dataset)), process_count()
    reader = inputs.reader(OUR_CROP if inputs.kind == "images" else Preprocessing(inputs.kind, inputs.shape))
    batches = Batches(reader, rows[:, None], rows, BATCH * processes, device=device, shared=processes > 1)
    sampler, workers = DistributedSampler(dataset, processes, rank(), shuffle=False), core_count() // processes
    loader = DataLoader(dataset, BATCH, sampler=sampler, num_workers=workers, pin_memory=device.type == "cuda")

    def drain(images):
        return from_each(torch.tensor(sum(map(len, images))))  # which waits for the other processes

    batches.one_batch()
    times = interleaved(
        repeats,
        lambda: drain(x for x, *_ in batches),
        lambda: drain(x.to(device, non_blocking=loader.pin_memory) for x in loader),
    )
    return len(dataset) / times / core_count()


def rates_under_torchrun(table, options):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += [f"--nproc-per-node={PROCESSES}", __file__, table, str(options.device), str(options.repeats)]
    return np.array(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]))


def row(source, cores, ours, theirs):
    work, beside = f"Reading {source} on {cores} core" + "s" * (cores > 1), f"a DataLoader, {np.median(theirs):,.0f}"
    return work, f"{np.median(ours):,.0f} images/s a core", beside, ratio(ours / theirs), "> 1×"


def feeding(options, folder):
    """Both sides resize to 256 px and crop to 224."""
    table, all_cores = table_of(options, folder), core_count()
    paths = paths_in(table)
    arrays = [np.array(Image.open(path).convert("RGB").resize((400, 300))) for path in spread_over(paths, 1)]
    for source, images in {"files": paths, "arrays": arrays, "a user's Dataset": paths}.items():
        for cores in sorted({1, min(4, all_cores), all_cores}):
            dataset = Photos(spread_over(images, cores), THEIR_CROP)
            with on_cores(cores):
                given = dataset if "Dataset" in source else dataset.sources
                yield row(source, cores, *rates(given, dataset, options.device, options.repeats))
    if all_cores >= PROCESSES:
        yield row(f"files in {PROCESSES} processes", all_cores, *rates_under_torchrun(table, options))


if __name__ == "__main__":  # one of torchrun's processes
    join_processes(torch.device("cpu"))  # NCCL would want a GPU for each
    files = spread_over(paths_in(sys.argv[1]), core_count())
    measured = rates(files, Photos(files, THEIR_CROP), torch.device(sys.argv[2]), int(sys.argv[3]))
    if rank() == 0:
        print(json.dumps(measured.tolist()))
