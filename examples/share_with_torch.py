"""Shares GPU arrays between Weft and PyTorch through DLPack, with no copy, in both directions.

Usage: share_with_torch.py PATH_TO_LIBWEFT
"""
import ctypes
import sys
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint
from ctypes import c_void_p, py_object, pythonapi, sizeof

import torch

COUNT = 1024
FLOAT = 2
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"  # what a capsule is called
SOURCE = b'extern "C" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }'


class Layout(Structure):
    _fields_ = [("size", c_size_t), ("type", c_int), ("bits", c_int), ("dimensions", c_int),
                ("shape", POINTER(c_int64)), ("strides", c_void_p), ("read_only", c_bool)]


class Shape(Structure):
    _fields_ = [("grid", c_uint * 3), ("block", c_uint * 3), ("shared_memory", c_size_t)]


class Arg(Structure):
    _fields_ = [("read", c_void_p), ("write", c_void_p), ("value", c_void_p)]


weft = ctypes.CDLL(sys.argv[1])
weft.weft_last_error.restype = c_char_p
pythonapi.PyCapsule_New.restype = py_object
pythonapi.PyCapsule_GetPointer.restype = c_void_p


def call(name: str, *args: object) -> None:
    if getattr(weft, "weft_" + name)(*args):
        sys.exit(weft.weft_last_error().decode())


def double(array: c_void_p) -> None:
    kernel = c_void_p()
    call("gpu_kernel_get", byref(kernel), SOURCE, b"twice")
    call("gpu_launch", kernel, byref(Shape(block=(COUNT,))), byref(Arg(write=array)), c_size_t(1))


def address(array: c_void_p) -> int | None:
    found = c_void_p()
    call("gpu_acquire", byref(Arg(read=array)), c_size_t(1), byref(found))
    call("gpu_release")
    return found.value


def show(what: str, tensor: torch.Tensor, array: c_void_p, expected: float) -> None:
    print(f"{what}: PyTorch sees {tensor[0].item()} at {tensor.data_ptr():#x}")
    if tensor.data_ptr() != address(array) or not (tensor == expected).all():
        sys.exit(f"expected {expected} at {address(array):#x}")


def main() -> None:
    # Python's memory is no root of Weft's collector until it is said to be.
    ours, theirs = c_void_p(), c_void_p()
    for root in ours, theirs:
        call("gc_add_roots", byref(root), c_size_t(sizeof(root)))

    # On one stream, the two libraries' work runs in the order of the calls.
    stream = c_void_p(torch.cuda.current_stream().cuda_stream)
    call("gpu_stream_adopt", stream)

    managed = c_void_p()
    layout = Layout(sizeof(Layout), FLOAT, 32, 1, (c_int64 * 1)(COUNT))
    call("gpu_array_new", byref(ours), c_size_t(4 * COUNT))
    call("gpu_export", byref(managed), ours, byref(layout), stream)
    tensor = torch.from_dlpack(pythonapi.PyCapsule_New(managed, FRESH, None))
    tensor.fill_(21)
    double(ours)
    show("Weft's array", tensor, ours, 42)

    tensor = torch.full((COUNT,), 1.5, device="cuda")
    capsule = tensor.__dlpack__(max_version=(1, 0))
    managed = c_void_p(pythonapi.PyCapsule_GetPointer(py_object(capsule), FRESH))
    call("gpu_import", byref(theirs), managed, stream, None)
    pythonapi.PyCapsule_SetName(py_object(capsule), USED)
    double(theirs)
    show("PyTorch's tensor", tensor, theirs, 3)

    call("gpu_array_free", theirs)
    for root in ours, theirs:
        call("gc_remove_roots", byref(root))
    call("shutdown")  # which would be refused if PyTorch had not let go of Weft's array


if __name__ == "__main__":
    with torch.cuda.stream(torch.cuda.Stream()):
        main()
