"""What multiplying in bytes costs a repair, beside bfloat16: python benchmarks/rounding.py PHOTOS

It needs a processor that has bfloat16. A default repair picks its mix from a few steps, and any small change can tip
it to the next. So the features are also compared at a fixed mix, and under one model.
"""

import os
from unittest.mock import patch

import torch
from photos import Task, parser, print_means, tasks

from concept_geom.models.encoders.shortcuts import uses_bfloat16


def scores(task: Task, model) -> dict:
    test = task.part("test")
    return dict(task.by_cell(model.decode(task.embed(model, test))[task.concepts], test))


def main() -> None:
    options = parser(__doc__).parse_args()
    assert uses_bfloat16(torch.device("cpu"))
    results = []
    firsts = []
    for rounding, variables in {"bfloat16": {}, "int8": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"}}.items():
        with patch.dict(os.environ, variables):
            for place, task in enumerate(tasks(options, pool=False)):
                models = {f"--mix {mix}": task.repair(task.part("train"), mix=mix) for mix in ("auto", "even")}
                firsts.append(models["--mix auto"])
                models["fitted in bfloat16"] = firsts[place]
                for title, model in models.items():
                    results.append({"set": task.name, "repair": title, "rounding": rounding, **scores(task, model)})
    print_means(results, ["repair", "rounding"])


if __name__ == "__main__":
    main()
