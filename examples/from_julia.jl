# Runs a parallel loop with a C body. libweft and libcollatz must be on the loader's path.
const weft = "libweft.so.1"

function weft_for(body::Ptr{Cvoid}, array::Vector)
    status = @ccall weft.weft_for(0::Int64, length(array)::Int64, body::Ptr{Cvoid},
                                  array::Ptr{Cvoid})::Cint
    # The cause belongs to the thread, so it is read before this task can yield.
    status == 0 || error(unsafe_string(@ccall weft.weft_last_error()::Cstring))
    return array
end

steps = weft_for(cglobal((:collatz, "libcollatz.so")), zeros(Int32, 100_000))
most, start = findmax(steps)
println("$start takes $most steps")
