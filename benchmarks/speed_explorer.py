"""The explorer's answer to a moved slider, up to the message to the browser."""

import logging

import numpy as np
from timing import seconds, timed

import concept_geom as cg


def explorer(options, _):
    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    data = cg.read("sprites", ["shape", "color", "x"], rows=10_000)
    model = cg.fit(data.subset(np.arange(2000)), epochs=2, device=str(options.device))
    slider = cg.explore(model, data).controls["x"]
    places = np.tile(np.linspace(slider.min, slider.max, 10), options.repeats).tolist()
    times = np.array([timed(lambda place=place: setattr(slider, "value", place)) for place in places])
    ours = f"{seconds(times)}, at most {seconds(times.max())}"
    yield "An update of the explorer, 10,000 images", ours, "", "", "< 200 ms"
