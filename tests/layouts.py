"""Small files in the layouts of the published data sets. Some pixels repeat a label, so that rows can be checked."""

from itertools import product

import h5py
import numpy as np
import pandas as pd
from PIL import Image

random = np.random.default_rng(0)


def save_image(path, mode="RGB", red=None):
    pixels = random.integers(0, 255, (8, 8, 3), np.uint8)
    pixels[0, 0, 0] = red or 0
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path)


def mnist(folder):
    for part, count in (("train", 600), ("t10k", 300)):
        arrays = {"images-idx3": random.integers(0, 255, (count, 8, 8)), "labels-idx1": np.arange(count) % 10}
        for kind, array in arrays.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{kind}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())


def dsprites(folder):
    classes = np.array(list(product([0], range(3), range(6), range(40), range(3), range(2))))
    values = classes * [1, 1, 0.1, 2 * np.pi / 39, 0.5, 1] + [1, 1, 0.5, 0, 0, 0]
    images = random.integers(0, 2, (len(classes), 12, 12), np.uint8)
    images[:, 0] = np.arange(12) < 5 + classes[:, 2:3]
    pickled = np.array({"never": "opened"})
    np.savez_compressed(
        folder / "dsprites.npz", imgs=images, latents_classes=classes, latents_values=values, metadata=pickled
    )


def shapes3d(folder):
    labels = np.array(
        list(product([0, 0.1], [0, 0.5], np.arange(10) / 10, np.linspace(0.75, 1.25, 8), range(4), [-30]))
    )
    images = random.integers(0, 255, (len(labels), 8, 8, 3), np.uint8)
    images[:, 0, 0, 0] = (200 * labels[:, 2]).round()
    with h5py.File(folder / "3dshapes.h5", "w") as file:
        file["labels"] = labels
        file.create_dataset("images", data=images, compression="gzip")


def pug(folder):
    table = pd.DataFrame(product(range(60), range(60)), columns=["character_name", "world_name"]).astype(str)
    table = ("n" + table).assign(filename="0.png", character_scale=1.0, character_texture="Sky", camera_yaw=45)
    table["filename"] = table.world_name + ".png"
    for path in table.character_name + "/" + table.filename:
        save_image(folder / path)
    table.to_csv(folder / "labels_pug_animal.csv", index=False)


def gazes():
    return np.r_[[[3, 4, -12]], random.normal([0, 0, -9], size=(19, 3))]


def mpiigaze(folder):
    for person in ("p00", "p01"):
        lines = []
        for number, gaze in enumerate(gazes()):
            save_image(folder / person / f"day01/{number}.jpg")
            lines.append([f"day01/{number}.jpg", *range(20), 10, 20, 500, *(gaze + [10, 20, 500]), "left"])
        (folder / person / f"{person}.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))


def normalized(folder):
    (folder / "Label").mkdir()
    for person in ("p00", "p01"):
        lines = ["Face Left Right Origin WhichEye 3DGaze 3DHead"]
        for number, gaze in enumerate(gazes()):
            save_image(folder / "Image" / person / f"face/{number}.jpg")
            lines.append(f"{person}\\face\\{number}.jpg l r o left {','.join(map(str, gaze / 13))} 0,0,0")
        (folder / "Label" / f"{person}.label").write_text("\n".join(lines))


def shapenet(folder):
    for category, name in product(("02691156", "03001627"), "abc"):
        views = np.c_[2 * random.integers(180, size=12), random.uniform(-20, 20, (12, 2)), np.ones(12)]
        for number, view in enumerate(views):
            save_image(folder / category / name / f"rendering/{number:03}.png", "RGBA", view[0] // 2)
        np.savetxt(folder / category / name / "rendering/rendered_images_metadata.txt", views)


def r2n2(folder):
    """3D-R2N2's archive: 24 views with two-digit names, five fields with no rotation, and a list of the files."""
    for category, name in product(("02691156", "03001627"), ("1a", "2b")):
        views = folder / "ShapeNetRendering" / category / name / "rendering"
        for number in range(24):
            save_image(views / f"{number:02}.png", "RGBA")
        lines = [
            f"{random.uniform(0, 360)} {random.uniform(25, 30)} 0 {random.uniform(0.6, 1)} 25\n" for _ in range(24)
        ]
        (views / "rendering_metadata.txt").write_text("".join(lines))
        (views / "renderings.txt").write_text("".join(f"{number:02}.png\n" for number in range(24)))


def write_all(root):
    for write in (mnist, dsprites, shapes3d, pug, mpiigaze, normalized, shapenet):
        (root / write.__name__).mkdir()
        write(root / write.__name__)
    return root
