"""How often the script that comes with an export agrees with `predict`, on a folder of images.

python benchmarks/serving.py RUN FOLDER [PRECISION]

PRECISION is the export's.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import concept_geom as cg

FLAGS = ["--accept", "0.95", "--unknown", "0.05"]


def table(out, *command):
    subprocess.run([sys.executable, *command, *FLAGS, "--out", out], check=True)
    return pd.read_csv(out, index_col=0)


def main(run, images, precision=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = cg.load(run, "cpu").export(folder / "model.onnx", precision=precision)["script"]
        served = table(folder / "served.csv", folder / script, folder / "model.onnx", images)
        predicted = table(folder / "predicted.csv", "-m", "concept_geom", "predict", run, images)
    print(f"{len(served):,} images")
    for title, column in predicted.items():
        if column.dtype == float:
            gaps = (served[title] - column).abs()
            print(f"{title}: differs by {gaps.mean():.2g} in the mean, and at most {gaps.max():.2g}")
        else:
            flagged = f" ({column.sum()} true)" if column.dtype == bool else ""
            print(f"{title}: {(served[title] == column).mean():.1%} agree{flagged}")


if __name__ == "__main__":
    main(*sys.argv[1:])
