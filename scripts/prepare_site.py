"""Put the notebooks in _proc, ready for Quarto: python scripts/prepare_site.py"""

import gc

from nbdev.quarto import refresh_quarto_yml
from nbdev.serve import proc_nbs

refresh_quarto_yml()
proc_nbs(n_workers=0)
# Each notebook's shell collects garbage at exit. With torch loaded, that takes three times as long as the work.
gc.freeze()
