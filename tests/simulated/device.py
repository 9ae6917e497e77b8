"""Two accelerators that don't exist. They compute on the CPU, and refuse what a GPU refuses.

    python tests/simulated/device.py audit labels.csv -c type -c color --encoder timm:resnet18 --out audit --device sim

`sim:0` has the rules that all GPUs share: no mixing with another device's tensors, no NumPy, no CPU generator.
`sim:1` adds Apple's: no float64, no queued copy from the CPU, and no training of batch norm with the channels last.

Importing this changes torch for the rest of the process, so the tests do it in a process of their own.
"""

import sys
import traceback
from collections import Counter
from copy import deepcopy

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

NAME = "sim"
GENERAL = torch.device("privateuseone:0")
APPLE_LIKE = torch.device("privateuseone:1")
CPU = torch.device("cpu")
aten = torch.ops.aten

work = Counter()  # how often each operator ran on a simulated device


class Runtime(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA. Random numbers come from the CPU's generator, so there is no state to keep."""

    def device_count(self):
        return 2

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.empty(0, dtype=torch.uint8)

    def set_rng_state(self, state, device=None):
        pass


class Remote(torch.Tensor):
    """A tensor that claims to be on a device, and keeps its numbers in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host, device):
        if device == APPLE_LIKE and host.dtype == torch.float64:
            raise TypeError(f"{device} has no float64.")
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        remote = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=device, **layout)
        remote.host = host
        return remote

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        try:
            return compute(operator, *args, **kwargs or {})
        except Exception:
            if torch._C._current_graph_task_id() != -1:  # within `backward`, torch aborts without saying why
                traceback.print_exc(file=sys.__stderr__)
            raise

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):  # how a module changes its weights' type or layout
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"NumPy can't read a tensor on {self.device}. Call .cpu() first.")
        return self.host.numpy(force=True)

    def tolist(self):
        return self.host.tolist()

    def __format__(self, spec):
        return self.host.__format__(spec)

    def __repr__(self):
        return f"{self.host} on {self.device}"

    def __reduce_ex__(self, protocol):
        return self.host.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update(deepcopy({key: value for key, value in vars(self).items() if key != "host"}, memo))
        return twin


COPIES = {aten.copy_, aten._to_copy, aten._copy_from}
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def check_rules(operator, args, kwargs, device):
    family = operator.overloadpacket
    operands = list(tensors_in([*args, *kwargs.values()]))
    if family in TAKE_CPU_INDICES:
        operands = [args[0], *filter(lambda index: isinstance(index, Remote), args[1]), *tensors_in(args[2:])]
    # A single number on the CPU may join any operation, unless it is what the operation writes to.
    places = {tensor.device for tensor in operands if tensor.ndim or tensor.device != CPU}
    places |= {tensor.device for tensor in operands[:1] if operator._schema.is_mutable}
    if len(places) > 1 and family not in COPIES:
        raise RuntimeError(f"{operator} got tensors on several devices: {sorted(map(str, places))}.")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator} on {device} got a generator of the CPU.")
    if device != APPLE_LIKE:
        return
    if family in COPIES and (kwargs.get("non_blocking") or any(arg is True for arg in args)):
        raise RuntimeError(f"A queued copy on {device} can read memory that was freed meanwhile.")
    if family is aten.native_batch_norm and args[5] and args[0].ndim == 4 and not args[0].is_contiguous():
        raise RuntimeError(f"On {device}, a batch norm's gradient is wrong with the channels last.")


def on_host(operator, args, kwargs):
    """Torch leaves convolutions to an unknown backend, under names that the CPU doesn't have."""
    if operator is aten.convolution_overrideable.default:
        return aten.convolution(*args)
    if operator is aten.convolution_backward_overrideable.default:
        gradient, x, weight, *options = args
        return aten.convolution_backward(gradient, x, weight, [len(gradient[0])], *options)
    if operator is aten._copy_from.default:
        return args[1].copy_(args[0])
    return operator(*args, **kwargs)


def compute(operator, *args, **kwargs):
    """Check the rules, run the CPU's kernel, and put the result where it belongs."""
    given = list(tensors_in([*args, *kwargs.values()]))
    target = kwargs.get("device") or next(tensor.device for tensor in given if isinstance(tensor, Remote))
    target = torch.device(NAME, target.index or 0) if target.type == NAME else target
    check_rules(operator, args, kwargs, target)
    work[operator.overloadpacket.__name__] += 1

    host_args, host_kwargs = tree_map_only(Remote, lambda tensor: tensor.host, (args, kwargs))
    result = on_host(operator, host_args, host_kwargs | ({"device": CPU} if "device" in kwargs else {}))
    if torch.Tag.inplace_view in operator.tags:  # the shape has changed, and the wrapper must follow
        return_and_correct_aliasing(operator, args, kwargs, args[0])
    written = {id(getattr(tensor, "host", tensor)): tensor for tensor in given if operator._schema.is_mutable}

    def placed(host):
        if id(host) in written:
            return written[id(host)]
        return host if target == CPU else Remote(host, target)

    return tree_map_only(torch.Tensor, placed, result)


backend_registration._setup_privateuseone_for_python_backend(NAME, Runtime())
# A tensor is saved as its host, and `torch.load` leaves it there.
torch.serialization.register_package(0, lambda _: None, lambda kept, place: kept if place.startswith(NAME) else None)
torch.autograd.set_multithreading_enabled(False)  # the engine has no threads for such a device

# These have no tensor among their arguments, or bypass `Remote`, so the backend itself must know them.
KERNELS = torch.library.Library("aten", "IMPL")
for family in (aten.empty, aten.empty_strided, aten.arange, aten.linspace, aten.eye, aten._copy_from):
    for overload in (getattr(family, name) for name in family.overloads()):
        if not any(argument.is_out or argument.name == "names" for argument in overload._schema.arguments):
            KERNELS.impl(overload, lambda *args, run=overload, **kwargs: compute(run, *args, **kwargs), "PrivateUse1")

if __name__ == "__main__":
    from concept_geom.cli.app import main

    try:
        main()
    finally:
        print(f"{work.total():,} operations ran on the simulated device.", file=sys.stderr)
