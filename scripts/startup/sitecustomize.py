"""Every Python process of `make test` starts with this."""

import gc

# By default a tenth of the tests' time goes to looking for garbage among torch's million objects.
gc.set_threshold(100_000)
