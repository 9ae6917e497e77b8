"""The loop that a user would write: timm or transformers, a DataLoader with workers, and float32.

python benchmarks/plain_embedding.py timm:resnet50.a1_in1k labels.csv features.npy DEVICE [SIZE]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, sources, transform):
        self.sources, self.transform = sources, transform

    def __len__(self):
        return len(self.sources)

    def __getitem__(self, row):
        source = self.sources[row]
        image = Image.fromarray(source) if isinstance(source, np.ndarray) else Image.open(source)
        return self.transform(image.convert("RGB"))


def paths_in(table):
    return [Path(table).parent / image for image in pd.read_csv(table).image]


def timm_model(name, device):
    import timm

    network = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device)
    return network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))


def hf_model(name, device):
    from transformers import AutoImageProcessor, AutoModel

    network, processor = AutoModel.from_pretrained(name).eval().to(device), AutoImageProcessor.from_pretrained(name)
    return lambda x: network(x).pooler_output, lambda image: processor(image, return_tensors="pt").pixel_values[0]


def siglip_model(name, device, size):
    from transformers import AutoImageProcessor, SiglipVisionModel

    network = SiglipVisionModel.from_pretrained(name).eval().to(device)
    processor = AutoImageProcessor.from_pretrained(name, size={"height": size, "width": size})
    return (
        lambda x: network(x, interpolate_pos_encoding=True).pooler_output,
        lambda image: processor(image, return_tensors="pt").pixel_values[0],
    )


def load(encoder, device, size=224):
    """The network, and its transform. Only SigLIP takes a size."""
    hub, name = encoder.split(":")
    if "siglip" in name:
        return siglip_model(name, device, int(size))
    return {"timm": timm_model, "hf": hf_model}[hub](name, device)


def loop(forward, transform, paths, device):
    loader = DataLoader(Photos(paths, transform), batch_size=32, num_workers=torch.get_num_threads())
    with torch.inference_mode():
        return torch.cat([forward(x.to(device)).cpu() for x in loader]).numpy()


def main(encoder, table, out, device, size=224):
    np.save(out, loop(*load(encoder, device, size), paths_in(table), device))


if __name__ == "__main__":
    main(*sys.argv[1:])
