"""Import the large libraries, and then run a console script, if one is named: its forked workers share them."""

import gc
import sys
from importlib import import_module
from importlib.metadata import entry_points

LIBRARIES = ["concept_geom.runs", "torch._dynamo", "timm", "transformers.modeling_utils", "sklearn.cluster"]

if __name__ == "__main__":
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    del sys.argv[0]
    if sys.argv:
        sys.exit(entry_points(group="console_scripts")[sys.argv[0]].load()())
