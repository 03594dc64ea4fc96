# bench_test(WORKLOAD SIZE CHECKSUM): weft-bench prints its one line, with the peers' checksum.
function(bench_test workload size checksum)
  add_test(NAME bench.${workload} COMMAND weft-bench ${workload} ${size} 3)
  set_tests_properties(bench.${workload} PROPERTIES
    TIMEOUT 120 PASS_REGULAR_EXPRESSION "^${workload} [0-9]+[.][0-9]+ ${checksum}\n$")
endfunction()

bench_test(fib 22 17711)
bench_test(skynet 10000 49995000)
bench_test(skynet-tasks 100 4950)
bench_test(pingpong 1000 1000)
bench_test(parked 100 100)
bench_test(launch 100 102300)
bench_test(launch-static 100 102300)
bench_test(mandel 40 420044)
bench_test(stencil 10 301071191)
