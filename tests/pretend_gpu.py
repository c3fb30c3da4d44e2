"""A GPU that is only a label on CPU memory, and is as strict as a real one about mixing them."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)
_PROPERTIES = {
    torch.Tensor.device: GPU,
    torch.Tensor.is_cuda: True,
    torch.Tensor.is_cpu: False,
}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
_INDEXING = {"__getitem__", "__setitem__"}


class WrongDevice(BaseException):
    """No Exception, or the checks at load time would fall back to another path and hide it."""


def is_there(value):
    """The label is on the storage, so that views share it."""
    with torch._C.DisableTorchFunction():
        return (
            torch.is_tensor(value)
            and not value.is_mkldnn
            and hasattr(value.untyped_storage(), "on_gpu")
        )


def _is_stray(value):
    return torch.is_tensor(value) and value.dim() > 0 and not is_there(value)


def _names_a_device(value):
    return isinstance(value, torch.device) or (
        isinstance(value, str) and value[:3] in ("cpu", "cud")
    )


class PretendGpu(TorchFunctionMode):
    def __init__(self, has_out_dtype=True):
        """Apple silicon has no `out_dtype`, and for bfloat16 nor have a T4 and a V100."""
        super().__init__()
        self.has_out_dtype, self.products = has_out_dtype, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ in _PROPERTIES and is_there(args[0]):
            return _PROPERTIES[function.__self__]
        if name in ("to", "cpu"):
            return self._moved(function, args, kwargs)
        if function is torch.device or name == "_parse_to":
            return function(*args, **kwargs)

        inputs = tree_leaves((args, kwargs))
        there = any(map(is_there, inputs))
        if there and name in ("numpy", "__array__"):
            raise WrongDevice("a tensor on the GPU cannot become a NumPy array")
        # As on CUDA, a tensor there may be indexed by one that is not.
        operands = [args[0], *args[2:]] if name in _INDEXING and is_there(args[0]) else inputs
        if there and name not in _MAY_MIX and any(map(_is_stray, operands)):
            raise WrongDevice(f"{name} got tensors on two devices")
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = "cpu" if there else kwargs["device"]
        self.products += name in ("bmm", "matmul", "__matmul__", "linear")
        if kwargs.pop("out_dtype", None):  # which a CPU lacks
            if not self.has_out_dtype:
                raise RuntimeError("bgemm with output type float needs compute capability 8.0")
            args = [each.float() for each in args]
        result = function(*args, **kwargs)
        return tree_map(_labelled, result) if there and name not in _MAY_MIX else result

    def _moved(self, function, args, kwargs):
        tensor, *rest = args
        named = [each for each in (*rest, kwargs.get("device")) if _names_a_device(each)]
        like = [each for each in rest if torch.is_tensor(each)]
        there = is_there(like[0] if like else tensor) and function.__name__ == "to"
        if named:
            there = torch.device(named[0]).type == "cuda"
        rest, kwargs = tree_map(
            lambda each: "cpu" if _names_a_device(each) else each, (rest, kwargs)
        )
        result = function(tensor, *rest, **kwargs)
        if there != is_there(tensor):
            result = result.clone()
        return _labelled(result) if there else result


def _labelled(value):
    if torch.is_tensor(value):
        value.untyped_storage().on_gpu = True
    return value
