"""Runs a parallel loop with a C body. libweft and libcollatz must be on the loader's path."""
from ctypes import CDLL, c_char_p, c_int32, c_int64, c_void_p

weft = CDLL("libweft.so.1")
weft.weft_for.argtypes = [c_int64, c_int64, c_void_p, c_void_p]
weft.weft_last_error.restype = c_char_p

steps = (c_int32 * 100_000)()
# ctypes lets go of the interpreter's lock for the call, so Python's other threads go on.
if weft.weft_for(0, len(steps), CDLL("libcollatz.so").collatz, steps):
    raise RuntimeError(weft.weft_last_error().decode())

most = max(steps)
print(f"{steps[:].index(most) + 1} takes {most} steps")
