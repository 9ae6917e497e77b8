import warnings

# Importing fastai raises this, and there is nothing that a user can do about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
