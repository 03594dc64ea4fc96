/* A parallel loop writes and reads files of its own and parts of a shared one, from collected
 * buffers while collections run, and prints lines of all lengths into one pipe and one file. */
#include "stress_tests/harness/stress.h"
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WRITERS = 48, LINES = 6, PART = 5000, LONGEST = 100000, PREFIX = 6 };

static uint64_t round_seed;
static int shared, log_file, log_pipe[2]; /* log_pipe has two descriptors of one write end */

static int open_unnamed(void) {
    int file;
    char path[STRESS_PATH_SIZE];
    stress_ok(weft_open(&file, stress_new_path(path), O_CREAT | O_EXCL | O_RDWR, 0600));
    remove(path);
    return file;
}

static char letter_of(long writer, long line) { return (char)('a' + (writer + line) % 26); }

static size_t length_of(long writer, long line) {
    uint64_t random = round_seed + (uint64_t)(writer * LINES + line);
    return stress_below(&random, stress_below(&random, 16) ? 8192 : LONGEST);
}

static void expect_letters(const char *text, size_t size, char letter) {
    for (size_t at = 0; at < size; at++)
        stress_check(text[at] == letter, "byte %zu is %#x, not %c", at, text[at], letter);
}

static char *letters(size_t size, char letter) {
    char *text = weft_gc_alloc_data(size + 1);
    stress_check(text, "%s", weft_last_error());
    memset(text, letter, size);
    text[size] = '\0';
    return text;
}

static void expect_part(int file, int64_t offset, char letter) {
    char *text = letters(PART, '-');
    size_t count;
    stress_ok(weft_read_at(file, text, PART, &count, offset));
    expect_letters(text, PART, letter);
}

static int work(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (long writer = begin; writer < end; writer++) {
        char letter = letter_of(writer, 0);
        int own = open_unnamed();
        stress_ok(weft_write(own, letters(PART, letter), PART, NULL));
        stress_ok(weft_write_at(shared, letters(PART, letter), PART, NULL, writer * PART));
        for (long line = 0; line < LINES; line++) {
            const char *text = letters(length_of(writer, line), letter_of(writer, line));
            stress_ok(weft_print(log_pipe[line % 2], "%02ld %02ld %s", writer, line, text));
            stress_ok(weft_print(log_file, "%02ld %02ld %s", writer, line, text));
        }
        if (writer % 16 == 0) weft_gc_collect();
        expect_part(own, 0, letter);
        stress_ok(weft_close(own));
    }
    return 0;
}

static void check_line(const char *text, size_t size, long *next_line) {
    char *end;
    long writer = strtol(text, &end, 10), line = strtol(end, NULL, 10);
    stress_check(writer >= 0 && writer < WRITERS && line == next_line[writer]++,
                 "line %ld of writer %ld is out of order", line, writer);
    stress_check(size == PREFIX + length_of(writer, line), "a line is not whole");
    expect_letters(text + PREFIX, size - PREFIX, letter_of(writer, line));
}

static void *check_log(void *descriptor) {
    enum { ROOM = 2 * LONGEST };
    char *text = letters(ROOM, 0);
    long next_line[WRITERS] = {0};
    size_t have = 0, count;
    do {
        stress_ok(weft_read(*(int *)descriptor, text + have, ROOM - have, &count));
        char *line = text, *end = text + have + count;
        for (char *stop; (stop = memchr(line, '\n', end - line)); line = stop + 1)
            check_line(line, stop - line, next_line);
        have = end - line;
        memmove(text, line, have);
    } while (count > 0);
    stress_check(have == 0, "the last line is not whole");
    for (int writer = 0; writer < WRITERS; writer++)
        stress_check(next_line[writer] == LINES, "lines of writer %d are missing", writer);
    stress_ok(weft_close(*(int *)descriptor));
    return NULL;
}

static void run(uint64_t seed) {
    round_seed = seed;
    shared = open_unnamed();
    log_file = open_unnamed();
    int ends[2];
    stress_check(pipe(ends) == 0, "no pipe");
    log_pipe[0] = ends[1];
    log_pipe[1] = dup(ends[1]);
    weft_task *reader;
    stress_ok(weft_spawn(&reader, check_log, &ends[0]));
    stress_ok(weft_for(0, WRITERS, work, NULL));
    stress_ok(weft_close(log_pipe[0]));
    stress_ok(weft_close(log_pipe[1]));
    stress_ok(weft_wait(reader, NULL));
    lseek(log_file, 0, SEEK_SET);
    check_log(&log_file);
    for (long writer = 0; writer < WRITERS; writer++)
        expect_part(shared, writer * PART, letter_of(writer, 0));
    stress_ok(weft_close(shared));
}

STRESS_SCENARIO(.name = "threaded-files", .round = run,
                .summary = "a parallel loop reads and writes files, and its lines stay whole")
