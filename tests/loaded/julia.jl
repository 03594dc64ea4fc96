# Julia's tasks run Weft's loops on several threads, while both collectors run. Julia stops its
# threads by making them fault, and they wait in its handler of SIGSEGV until it has collected.
# Usage: julia --threads N julia.jl [SECONDS]
const weft, bodies = "libweft.so.1", "libbodies.so"
const COUNT = 40

function weft_for(body)
    squares = fill(-1, COUNT)
    status = @ccall weft.weft_for(0::Int64, COUNT::Int64, body::Ptr{Cvoid},
                                  squares::Ptr{Int64})::Cint
    return status == 0 ? squares : unsafe_string(@ccall weft.weft_last_error()::Cstring)
end

function run_loops(deadline)
    squares = (0:COUNT-1) .^ 2
    cases = [cglobal((:plain, bodies)) => squares, cglobal((:sleeping, bodies)) => squares,
             cglobal((:nested, bodies)) => squares, cglobal((:allocating, bodies)) => squares,
             cglobal((:failing, bodies)) => "no square of 7"]
    while true
        for (body, expected) in cases
            result = weft_for(body)
            result == expected || error("a loop gave $result")
            yield() # the task may go on on another thread
        end
        GC.gc(false)
        time() < deadline || return
    end
end

# Keeps a thread that Weft has attached in Julia's own code, where it meets Julia's safepoints.
function make_garbage(deadline)
    while time() < deadline
        weft_for(cglobal((:plain, bodies)))
        sum(length, [zeros(100) for _ in 1:2000]) == 200_000 || error("Julia lost an array")
        yield()
    end
end

recurse(depth) = recurse(depth + 1) + 1

function overflows()
    try
        invokelatest(recurse, 0) # or Julia would infer that it cannot throw
    catch problem
        return problem isa StackOverflowError
    end
end

function main(seconds)
    @assert Threads.nthreads() > 1
    # Weft is first called by several threads at once, and on the stacks of Julia's tasks.
    foreach(wait, [Threads.@spawn run_loops(0.0) for _ in 1:4])
    make_garbage(time() + 0.001)

    deadline = time() + seconds
    @sync for work in (run_loops, make_garbage), _ in 1:3
        Threads.@spawn work(deadline)
    end
    run_loops(0.0) # on the thread's own stack
    @assert fetch(Threads.@spawn overflows()) "Julia's handler did not get its fault"

    collections = Ref{Int64}()
    @ccall weft.weft_stat("gc.collections"::Cstring, collections::Ref{Int64})::Cint
    println("$(collections[]) of Weft's collections, and $(Base.gc_num().pause) of Julia's")
    @assert 0 == @ccall weft.weft_shutdown()::Cint
    run_loops(0.0) # so that Julia exits with Weft running
end

main(isempty(ARGS) ? 1.0 : parse(Float64, ARGS[1]))
