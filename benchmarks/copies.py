"""How many altered copies of photographs are found, and how many other photographs are joined.

python benchmarks/copies.py PHOTOS

PHOTOS holds the folders fashion, office and pacs. Each has sample.csv, with the column image and two concepts.
"""

import io

import numpy as np
import pandas as pd
from photos import parser
from PIL import Image, ImageEnhance, ImageOps

import concept_geom as cg
from concept_geom.data.copies import find_copies
from concept_geom.data.inputs.images import Images
from concept_geom.models.encoders.encoder import make_encoder
from concept_geom.models.encoders.features import cached_features

ORIGINALS = 66
AUGMENTED = (False, True, True)  # the three copies of each


def altered(path: str, augmented: bool, random: np.random.Generator) -> bytes:
    """Resized and saved as a JPEG. If augmented, each of four changes has an even chance too."""
    image = Image.open(path).convert("RGB")
    flip, crop, turn, light = (random.random(4) < 0.5) & augmented
    if flip:
        image = ImageOps.mirror(image)
    if crop:
        left, top, right, bottom = random.uniform(0, 0.08, 4) * (image.size * 2)
        image = image.crop((left, top, image.width - right, image.height - bottom))
    if turn:
        image = image.rotate(random.uniform(-10, 10), Image.Resampling.BILINEAR)
    if light:
        image = ImageEnhance.Brightness(image).enhance(random.uniform(0.8, 1.2))
    scale = random.uniform(0.75, 1.5)
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(60, 96)))
    return file.getvalue()


def features_of(sources: list, options) -> np.ndarray:
    images = Images(sources)
    encoder = make_encoder(options.encoder, images, options.size, frozen=True)
    return cached_features(encoder, encoder.preprocessing, images).take(np.arange(len(images)))


def scores(labels: pd.DataFrame, features: np.ndarray, originals: np.ndarray) -> dict[str, float]:
    """`features` has the rows of `labels`, and then the copies of the rows `originals`."""
    count = len(labels)
    data = cg.read(pd.concat([labels, labels.iloc[originals]], ignore_index=True), list(labels), embeddings=features)
    sets = find_copies(data, data.inputs)
    found = sets[count:] == sets[originals]
    augmented = np.tile(AUGMENTED, ORIGINALS)
    classes = labels.iloc[:, 0].groupby(sets[:count])
    return {
        "photographs": count,
        "resized": found[~augmented].mean(),
        "augmented": found[augmented].mean(),
        "joined to another": (classes.transform("size") > 1).mean(),
        "to another class": (classes.transform("nunique") > 1).mean(),
    }


def main(options) -> None:
    for name in options.sets:
        rows = pd.read_csv(options.photos / name / "sample.csv")
        paths = [str(options.photos / name / path) for path in rows.image]
        random = np.random.default_rng(0)
        chosen = random.choice(len(rows), ORIGINALS, replace=False)
        copies = [altered(paths[row], augmented, random) for row in chosen for augmented in AUGMENTED]
        features = features_of(paths + copies, options)
        labels = rows.iloc[:, 1:3]
        alone = features[np.r_[chosen, len(rows) : len(features)]]
        results = {
            "among all": scores(labels, features, chosen.repeat(len(AUGMENTED))),
            "alone": scores(labels.iloc[chosen], alone, np.arange(ORIGINALS).repeat(len(AUGMENTED))),
        }
        print(f"\n{name}\n{pd.DataFrame(results).T.round(3).to_string()}")


if __name__ == "__main__":
    main(parser(__doc__).parse_args())
