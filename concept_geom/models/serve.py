"""Label images with an exported model, as `concept-geom predict` does. It needs only onnxruntime, Pillow and numpy."""

import argparse
import csv
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import numpy as np
import onnxruntime
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

BATCH = 16
THREADS = os.environ.get("OMP_NUM_THREADS", "")  # limits the threads, as it does for `predict`
Image.init()  # before any thread lists the formats

Cell = str | int | float | bool


class Preprocessing(TypedDict):
    shape: list[int]  # 3, height, width
    resize: str  # pad, crop, stretch or squash
    crop_fraction: float  # how much of the resized image `crop` and `squash` keep
    interpolation: str
    centering: str  # of an odd margin: round, or floor
    pixel_range: list[int] | str  # black and white of deep images; or by their "type", or their "set"
    precision: str  # "auto" lets a large JPEG decode at a reduced size
    color_space: str  # sRGB, or as stored
    color_bits: int  # of a color file's 16
    suffixes: list[str]  # of the files that count as images in a folder


class Concept(TypedDict):
    output: str  # the graph's probabilities, or its value
    classes: list[Cell]  # none for a number
    familiarity: str  # the graph's output that falls for a class that the model has never met
    accept: list[list[float]]  # from this share on: the least confidence, and the least familiarity
    familiar: list[float]  # the familiarities of held-out rows, sorted


# From a file to the graph's input


def has_deep_color(image: Image.Image, content: bytes) -> bool:
    "Whether Pillow would drop some of its bits."
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return np.max(image.getexif().get(258, 8)) > 8  # BitsPerSample
    if image.format == "JPEG2000":
        return content[content.index(b"\xff\x4f\xff\x51") + 42] % 128 >= 8  # the first channel's bits, less 1
    if image.format == "PPM":
        return re.sub(rb"#.*", b"", content[:4096]).split()[3] == b"65535"  # after the kind, the width and the height
    return image.format == "PNG" and content[24] == 16


def in_8_bits(image: Image.Image, pixel_range: list[int] | str) -> Image.Image:
    "A gray image of deep integers, or of floats."
    values = np.asarray(image, np.float64)
    black, white = (0, 1) if image.mode == "F" else (0, 65535) if isinstance(pixel_range, str) else pixel_range
    if image.mode == "F":
        if not -1e-3 <= values.min() <= values.max() <= 1 + 1e-3:
            raise ValueError("its pixels are floats that don't run from 0 to 1")
    elif pixel_range == "set" and not (values.min() >= 0 and 2**15 <= values.max() < 2**16 and np.ptp(values) >= 2**14):
        raise ValueError("it doesn't fill 16 bits, and the model met none that show what is white; save it with 8")
    return Image.fromarray(((values - black) * (255 / (white - black))).clip(0, 255).round().astype(np.uint8))


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB")
    try:
        conversion = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers ignore a broken profile too
        return image
    with_alpha = image.convert("RGBA") if image.has_transparency_data else None
    converted = conversion.apply((with_alpha or image).convert(mode))
    if with_alpha:
        converted.putalpha(with_alpha.getchannel("A"))
    return converted


def as_shown(image: Image.Image, how: Preprocessing) -> Image.Image:
    "Upright, in 8-bit RGB, with anything transparent on white."
    image.load()
    profile = image.info.get("icc_profile")
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        image = in_8_bits(image, how["pixel_range"])
    if how["color_space"] == "sRGB" and profile and isinstance(profile, bytes):
        image = in_srgb(image, profile)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def scaled_size(size: Sequence[int], how: Preprocessing) -> tuple[int, int]:
    "Sizes are (width, height), as in Pillow."
    width, height = size
    _, down, across = how["shape"]
    if how["resize"] == "crop":
        scale = max(across / width, down / height) / how["crop_fraction"]
        return int(width * scale + 1e-6), int(height * scale + 1e-6)
    if how["resize"] == "pad":
        scale = min(across / width, down / height)
        return max(1, round(width * scale)), max(1, round(height * scale))
    kept = how["crop_fraction"] if how["resize"] == "squash" else 1
    return round(across / kept), round(down / kept)


def load_pixels(content: bytes, how: Preprocessing) -> np.ndarray:
    "An image file's content as (height, width, 3) bytes."
    formats = [name for name in Image.ID if name != "EPS"]  # whose reader starts Ghostscript
    try:
        Image.open(io.BytesIO(content), formats=formats).verify()
    except UnidentifiedImageError:
        raise ValueError("it isn't an image in a format that Pillow knows; save it as PNG or JPEG") from None
    image = Image.open(io.BytesIO(content), formats=formats)
    if how["color_bits"] == 16 and has_deep_color(image, content):
        raise ValueError("it has more than 8 bits of each color, which Pillow can't read; save it with 8")
    size = None
    if how["precision"] == "auto" and image.format in ("JPEG", "MPO"):
        order = -1 if image.getexif().get(0x0112) in (5, 6, 7, 8) else 1  # EXIF says that it lies on its side
        size = scaled_size(image.size[::order], how)
        width, height = (math.ceil(1.5 * side) for side in size[::order])
        image.draft(None, (width, height))
    shown = as_shown(image, how)
    shown = shown.resize(size or scaled_size(shown.size, how), Image.Resampling[how["interpolation"].upper()])

    _, down, across = how["shape"]
    whole = round if how["centering"] == "round" else math.floor
    left = whole((shown.width - across) / 2)
    top = whole((shown.height - down) / 2)
    return np.asarray(shown.crop((left, top, left + across, top + down)))  # black beyond the edges


# From the graph's outputs to the table


def accept_step(concept: Concept, share: float) -> list[float]:
    return [step for step in concept["accept"] if step[0] <= share][-1]


class Tagger:
    "`Tagger('model.onnx', accept=0.97).predict([content])` gives a row for the content of each image file."

    def __init__(self, graph: str | Path, accept: float | None = None, unknown: float | None = None) -> None:
        description = json.loads(Path(f"{graph}.json").read_bytes())
        if not description.get("script"):
            raise ValueError(f"{graph} is no model of images, or was exported without this script.")
        self.preprocessing: Preprocessing = description["preprocessing"]
        self.concepts: dict[str, Concept] = description["concepts"]
        self.outputs: list[str] = description["outputs"][1:]  # all but the features
        self.accept = accept
        self.unknown = unknown
        self.check_share("accept", accept, [own["accept"] for own in self.concepts.values() if own["classes"]])
        self.check_share("unknown", unknown, [own["familiar"] for own in self.concepts.values() if own["classes"]])
        for name, concept in self.concepts.items():
            if accept and concept["classes"] and accept_step(concept, accept)[1] > 1:
                print(f"No answer for {name!r} is accepted: the labels don't show {accept:.1%} right.", file=sys.stderr)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(THREADS) if THREADS.isdecimal() else 0  # 0 stands for one a core
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    @staticmethod
    def check_share(flag: str, share: float | None, tables: Sequence[Sequence[object]]) -> None:
        if share is not None and not 0 < share < 1:
            raise ValueError(f"--{flag} is a share between 0 and 1, not {share}.")
        if share is not None and not (tables and all(tables)):
            raise ValueError(f"This model kept no held-out answers of classes, which --{flag} needs. Leave it out.")

    def columns(self, name: str, outputs: dict[str, np.ndarray]) -> dict[str, list[Cell]]:
        "One concept's."
        concept = self.concepts[name]
        answers = outputs[concept["output"]]
        if not concept["classes"]:
            return {name: answers.tolist()}
        confidence = answers.max(1).astype(float)
        familiarity = outputs[concept["familiarity"]].astype(float)
        more = {f"{name}_confidence": confidence}
        if self.accept is not None:
            _, least_confidence, least_familiarity = accept_step(concept, self.accept)
            more[f"{name}_accepted"] = (confidence >= least_confidence) & (familiarity >= least_familiarity)
        if self.unknown is not None:
            usual = concept["familiar"]
            rank = math.floor(self.unknown * (len(usual) + 1) + 1e-9)
            more[f"{name}_unknown"] = familiarity < usual[max(rank, 1) - 1]
        labels = [concept["classes"][place] for place in answers.argmax(1)]
        return {name: labels} | {title: own.tolist() for title, own in more.items() if title not in self.concepts}

    def rows(self, pixels: Sequence[np.ndarray]) -> list[dict[str, Cell]]:
        "Of what `load_pixels` gives."
        if not pixels:
            return []
        batch = np.stack(pixels).transpose(0, 3, 1, 2).astype(np.float32) / 255
        outputs = dict(zip(self.outputs, self.session.run(self.outputs, {"input": batch})))
        table = {title: own for name in self.concepts for title, own in self.columns(name, outputs).items()}
        return [dict(zip(table, cells)) for cells in zip(*table.values())]

    def predict(self, contents: Sequence[bytes]) -> list[dict[str, Cell]]:
        return self.rows([load_pixels(content, self.preprocessing) for content in contents])


# The command


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:  # a link back up
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not path.name.startswith(".") and path.name != "__MACOSX":
            yield from files_below(path, (*above, folder.resolve())) if path.is_dir() else [path]


def images_in(source: Path, suffixes: Sequence[str]) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = list(files_below(source))
    if others := [str(path) for path in files if path.suffix.lower() not in suffixes]:
        print(f"Left out, as no images by their endings: {', '.join(others[:3])} ({len(others):,})", file=sys.stderr)
    if len(others) == len(files):
        raise ValueError(f"There are no images in {source}.")
    return [path for path in files if path.suffix.lower() in suffixes]


def label_files(tagger: Tagger, files: Sequence[Path]) -> list[dict[str, Cell]]:
    "A row for each. One that can't be read is named, and its row is empty."

    def read(path: Path) -> np.ndarray:
        return load_pixels(path.read_bytes(), tagger.preprocessing)

    rows: list[dict[str, Cell]] = []
    with ThreadPoolExecutor(tagger.session.get_session_options().intra_op_num_threads or os.cpu_count()) as pool:
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            pixels = {}
            for place, reading in enumerate([pool.submit(read, path) for path in batch]):
                try:
                    pixels[place] = reading.result()
                except Exception as error:  # each of Pillow's decoders has its own errors
                    print(f"{batch[place]}: {error}", file=sys.stderr)
            found = dict(zip(pixels, tagger.rows(list(pixels.values()))))
            rows += [found.get(place, {}) for place in range(len(batch))]
    return rows


def as_text(cell: Cell) -> Cell:
    "A spreadsheet would run `=1+1` as a formula, but not after an apostrophe."
    risky = isinstance(cell, str) and re.match(r"'*[=+\-@\t\r]", cell) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return f"'{cell}" if risky else cell


def as_csv(files: Sequence[Path], rows: Sequence[dict[str, Cell]]) -> bytes:
    titles = next(list(row) for row in rows if row)
    lines: list[list[Cell]] = [["image_" if "image" in titles else "image", *titles]]
    lines += [[str(path), *(row.get(title, "") for title in titles)] for path, row in zip(files, rows)]
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, line) for line in lines)
    return text.getvalue().encode(errors="backslashreplace")


def run(given: argparse.Namespace) -> None:
    if given.out and (given.out.suffix.lower() != ".csv" or not given.out.parent.is_dir()):
        raise ValueError("--out is a .csv file, in a folder that exists.")
    if given.out and given.out.exists() and not given.overwrite:
        raise ValueError(f"{given.out} already exists. Choose another place, or pass --overwrite.")
    tagger = Tagger(given.model, given.accept, given.unknown)
    files = [path for source in given.images for path in images_in(source, tagger.preprocessing["suffixes"])]
    rows = label_files(tagger, files)
    if not any(rows):
        raise ValueError("None of the files can be read.")
    if not all(rows) and not given.skip_bad:
        raise ValueError("The files above can't be read. Correct them, or go on without them with --skip-bad.")
    (given.out.write_bytes if given.out else sys.stdout.buffer.write)(as_csv(files, rows))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the ONNX file, with its JSON file beside it")
    parser.add_argument("images", type=Path, nargs="+", help="image files, or folders of them")
    parser.add_argument("--accept", type=float, metavar="SHARE", help="mark answers of which this share is right")
    parser.add_argument("--unknown", type=float, metavar="RATE", help="flag new classes, and this share of known ones")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the CSV file to write; by default it is printed")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--skip-bad", action="store_true", help="leave the row of an unreadable file empty")
    try:
        run(parser.parse_args(arguments))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
