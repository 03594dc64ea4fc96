/* Writes the C source of random structs and calls (abi_cases.h). Usage: generate FILE SEED CALLS */
#include "abi_cases.h"
#include "base/util/hash.h"
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INTEGERS = 9, F32 = INTEGERS, F64, SCALARS, VOID = SCALARS, FIRST_STRUCT, TYPES = 132 };
enum { MOST_TEXT = 120, MOST_SIGNATURE = 4096 };

static struct type {
    char text[MOST_TEXT], name[16]; /* in a signature, and in C */
    unsigned scalars, members;
} types[TYPES] = {{"i8", "int8_t", 1},    {"i16", "int16_t", 1},  {"i32", "int32_t", 1},
                  {"i64", "int64_t", 1},  {"u8", "uint8_t", 1},   {"u16", "uint16_t", 1},
                  {"u32", "uint32_t", 1}, {"u64", "uint64_t", 1}, {"ptr", "pointer", 1},
                  {"f32", "float", 1},    {"f64", "double", 1},   {"void", "void"}};

static uint64_t seed;

static unsigned below(unsigned bound) { return (unsigned)(weft__random(&seed) % bound); }

#define append(text, ...) snprintf(strchr(text, '\0'), sizeof(text) - strlen(text), __VA_ARGS__)

/* The share of floats varies, so that either kind of register may run out first. */
static unsigned draw_scalar(unsigned floats_in_four) {
    return below(4) < floats_in_four ? F32 + below(2) : below(INTEGERS);
}

static unsigned draw_struct(unsigned end) { return FIRST_STRUCT + below(end - FIRST_STRUCT); }

/* The rules are hardest for small structs, and for those with only one kind of float, so most are
 * such. False if this one came out too large. */
static bool try_struct(unsigned index) {
    struct type made = {"{", .members = 1 + below(below(4) ? 3 : MOST_MEMBERS)};
    char body[256] = "", text[MOST_MEMBERS * 2 * MOST_TEXT] = "";
    unsigned only_float = below(3) ? 0 : F32 + below(2);
    for (unsigned i = 0; i < made.members; i++) {
        unsigned member = only_float ? only_float : draw_scalar(2);
        if (index > FIRST_STRUCT && below(6) == 0) member = draw_struct(index);
        char dimensions[16] = "";
        unsigned scalars = types[member].scalars;
        for (int n = 0; n < 2 && below(5) == 0; n++) {
            unsigned length = 1 + below(below(4) ? 3 : 9);
            append(dimensions, "[%u]", length);
            scalars *= length;
        }
        append(text, "%s%s%s", i ? "," : "{", types[member].text, dimensions);
        append(body, "%s m%u%s; ", types[member].name, i, dimensions);
        made.scalars += scalars;
    }
    if (made.scalars > MOST_BYTES / 8 || strlen(text) + 2 > MOST_TEXT) return false;
    stpcpy(stpcpy(made.text, text), "}");
    append(made.name, "s%u", index);
    printf("typedef struct { %s} %s;\n", body, made.name);
    types[index] = made;
    return true;
}

static void write_structs(void) {
    for (unsigned i = FIRST_STRUCT; i < TYPES; i++)
        while (!try_struct(i)) continue;
    puts("const abi_struct abi_structs[] = {");
    for (const struct type *each = &types[FIRST_STRUCT]; each < &types[TYPES]; each++) {
        printf("{\"%s()\", sizeof(%s), _Alignof(%s), %u, {", each->text, each->name, each->name,
               each->members);
        for (unsigned i = 0; i < each->members; i++) printf("offsetof(%s, m%u), ", each->name, i);
        puts("}},");
    }
    puts("{0}};");
}

typedef struct call {
    unsigned result, count, arguments[MOST_ARGUMENTS];
    char text[MOST_SIGNATURE];
} call;

static void draw_call(call *made, unsigned count) {
    unsigned floats = below(5), structs = count == MOST_ARGUMENTS ? 1 : below(8);
    *made = (call){below(2) ? draw_struct(TYPES) : below(VOID + 1)};
    append(made->text, "%s(", types[made->result].text);
    while (made->count < count && strlen(made->text) + MOST_TEXT + 2 < sizeof made->text) {
        unsigned type = below(8) < structs ? draw_struct(TYPES) : draw_scalar(floats);
        append(made->text, "%s%s", made->count ? "," : "", types[type].text);
        made->arguments[made->count++] = type;
    }
    append(made->text, ")");
}

static void write_caller(unsigned index, const call *each) {
    const char *result = types[each->result].name;
    printf("static void caller%u(weft_fn code) {\n", index);
    if (each->result != VOID) printf("*(%s *)&returned = ", result);
    printf("((%s (*)(%s", result, each->count ? "" : "void");
    for (unsigned i = 0; i < each->count; i++)
        printf("%s%s", i ? ", " : "", types[each->arguments[i]].name);
    printf("))code)(");
    for (unsigned i = 0; i < each->count; i++)
        printf("%s*(%s *)&sent[%u]", i ? ", " : "", types[each->arguments[i]].name, i);
    puts(");\n}");
}

static void write_target(unsigned index, const call *each) {
    const char *result = types[each->result].name;
    printf("static %s target%u(", result, index);
    for (unsigned i = 0; i < each->count; i++)
        printf("%s a%u, ", types[each->arguments[i]].name, i);
    puts("void *context) {\nreceived_context = context;");
    for (unsigned i = 0; i < each->count; i++)
        printf("*(%s *)&received[%u] = a%u;\n", types[each->arguments[i]].name, i, i);
    if (each->result != VOID) printf("return *(%s *)&answer;\n", result);
    puts("}");
}

static void write_calls(unsigned count) {
    call *calls = calloc(count, sizeof *calls);
    if (!calls) err(1, "no room for %u calls", count);
    for (unsigned i = 0; i < count; i++) {
        draw_call(&calls[i], i == 0 ? MOST_ARGUMENTS : below(i % 2 ? 7 : 18));
        write_caller(i, &calls[i]);
        write_target(i, &calls[i]);
    }
    puts("const abi_call abi_calls[] = {");
    for (unsigned i = 0; i < count; i++)
        printf("{\"%s\", caller%u, (weft_fn)target%u},\n", calls[i].text, i, i);
    puts("{0}};");
    free(calls);
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: generate FILE SEED CALLS");
    if (!freopen(argv[1], "w", stdout)) err(1, "%s", argv[1]);
    seed = strtoull(argv[2], NULL, 10);
    puts("#include \"tests/trampolines/abi_cases.h\"\ntypedef void *pointer;");
    write_structs();
    write_calls((unsigned)strtoul(argv[3], NULL, 10));
    return fclose(stdout) != 0;
}
