"""Whose fault an error is: the input's, which a command may skip, or the machine's."""

import errno
import re

# PyTorch, its libraries and OpenCV raise most of these as plain errors, told apart by their text.
_DEVICE_FAULT = re.compile(
    r"CUDA (error|driver|out of memory)|cuDNN (error|Frontend)|CUDNN_STATUS_|CUBLAS_STATUS_"
    r"|NCCL error|Triton Error \[CUDA\]|No CUDA GPUs are available"
    r"|can't allocate memory|not enough memory|std::bad_alloc|Insufficient memory"
    r"|out of shared memory|insufficient shared memory|unable to allocate shared memory"
)
_GPU_FULL = re.compile(r"CUDA.{0,12}out of memory|_STATUS_ALLOC_FAILED")


class InputError(ValueError):
    """Bad input. The message names the file, the place in it and the remedy."""


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    """Whether a smaller batch might succeed. The compiler wraps such errors in its own."""
    import torch

    if error is None:
        return False
    if isinstance(error, torch.OutOfMemoryError) or _GPU_FULL.search(str(error)):
        return True
    return is_out_of_gpu_memory(error.__cause__)


def is_device_fault(error: BaseException) -> bool:
    """Whether the GPU failed or memory ran out. No clip is to blame then, so work must stop."""
    import torch

    if isinstance(error, MemoryError | torch.OutOfMemoryError | torch.AcceleratorError):
        return True
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return not isinstance(error, InputError) and bool(_DEVICE_FAULT.search(str(error)))
