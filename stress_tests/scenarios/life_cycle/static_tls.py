"""Loads the libweft that the argument names into a process that has threads, and uses it."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_int64, c_void_p

COUNT = 100
THREADS = 3
Body = CFUNCTYPE(c_int, c_int64, c_int64, c_void_p)


def check(weft: ctypes.CDLL, error: int) -> None:
    if error:
        weft.weft_last_error.restype = c_char_p
        raise RuntimeError(weft.weft_last_error().decode())


def run_loop(weft: ctypes.CDLL) -> None:
    seen: list[int] = []

    def body(begin: int, end: int, _: int) -> int:
        seen.extend(range(begin, end))
        weft.weft_gc_collect()
        return 0

    check(weft, weft.weft_for(c_int64(0), c_int64(COUNT), Body(body), None))
    assert sorted(seen) == list(range(COUNT)), "the loop missed or repeated an iteration"


def call_cfunction(weft: ctypes.CDLL, context: int) -> None:
    target = CFUNCTYPE(c_int64, c_int64, c_void_p)(lambda number, given: number + given)
    signature, code = c_void_p(), CFUNCTYPE(c_int64, c_int64)(0)
    check(weft, weft.weft_signature_parse(byref(signature), b"i64(i64)"))
    check(weft, weft.weft_cfunction_new(byref(code), signature, target, c_void_p(context), 0))
    assert code(40) == 40 + context, "the cfunction lost its context"
    check(weft, weft.weft_cfunction_free(code))


def main() -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        pool.submit(int).result()
        weft = ctypes.CDLL(sys.argv[1])
        calls = [pool.submit(run_loop, weft) for _ in range(THREADS)]
        calls += [pool.submit(call_cfunction, weft, 1 + index) for index in range(THREADS)]
        run_loop(weft)
        for call in calls:
            call.result()
    check(weft, weft.weft_shutdown())


main()
