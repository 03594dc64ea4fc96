/* Shared memory with store buffers (partial store order), for a model that has defined WORDS and
 * THREADS, which is 3 or 4. A relaxed store waits in its thread's buffer, where only that thread
 * sees it, and may be overtaken by the thread's later loads and by its stores to other words. A
 * seq_cst store or a read-modify-write first empties the buffer.
 *
 * Words that the C code changes only by read-modify-write, or only under a lock, are never in a
 * buffer, so they are ordinary variables. `self` is the number of the running thread. */
#include "notation.pml"

byte memory[WORDS];
chan buffer[THREADS] = [3] of { byte, byte };
byte newest[THREADS * WORDS]; /* the thread's last store to the word, while it is buffered */

#define drained (len(buffer[self]) == 0)
#define load(word) (buffer[self]??[eval(word), _] -> newest[self * WORDS + word] : memory[word])
#define store(word, value) atomic { drained -> memory[word] = value }
#define store_relaxed(word, value) \
    atomic { buffer[self]!word, value; newest[self * WORDS + word] = value }

/* A seq_cst read-modify-write. With a guard, it is a loop that retries until the guard holds. */
#define rmw(statements) atomic { drained -> statements }
#define rmw_when(guard, statements) atomic { drained && (guard) -> statements }

#define store_unless_broken(variant, word, value) \
    if \
    :: atomic { !broken(variant) && drained -> memory[word] = value } \
    :: atomic { broken(variant) -> store_relaxed(word, value) } \
    fi

inline write_back(thread) {
    select(word : 0 .. WORDS - 1);
    if
    :: buffer[thread]??[eval(word), _] ->
        buffer[thread]??eval(word), memory[word];
        if
        :: buffer[thread]??[eval(word), _]
        :: else -> newest[thread * WORDS + word] = 0
        fi
    :: else
    fi;
    word = 0
}

active proctype hardware() {
    byte word;
end:
    do
    :: atomic { len(buffer[0]) > 0 -> write_back(0) }
    :: atomic { len(buffer[1]) > 0 -> write_back(1) }
    :: atomic { len(buffer[2]) > 0 -> write_back(2) }
    :: atomic { len(buffer[THREADS - 1]) > 0 -> write_back(THREADS - 1) }
    od
}
