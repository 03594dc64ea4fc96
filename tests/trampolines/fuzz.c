/* The parser's fuzz target. signature.c feeds it briefly, and docs/testing.md says how to give
 * it to libFuzzer. */
#include "fuzz.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

static void check(bool holds, const char *text, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "\"%s\": %s\n", text, otherwise);
    abort();
}

static bool is_sound(const weft_ctype *type) {
    size_t end = 0, offset;
    /* An array's last element stands for all. */
    for (size_t i = type->kind == WEFT_CTYPE_ARRAY ? type->count - 1 : 0; i < type->count; i++) {
        const weft_ctype *member = weft_ctype_member(type, i, &offset);
        if (offset < end || offset % member->alignment || member->alignment > type->alignment ||
            member->size == 0 || !is_sound(member))
            return false;
        end = offset + member->size;
    }
    return end <= type->size && type->size <= 65536 && type->size % type->alignment == 0;
}

static char *spell(char *end, const weft_ctype *type) {
    static const char *const names[] = {"void", "i8",  "i16", "i32", "i64", "u8",
                                        "u16",  "u32", "u64", "f32", "f64", "ptr"};
    const weft_ctype *element = type;
    while (element->kind == WEFT_CTYPE_ARRAY) element = weft_ctype_member(element, 0, NULL);
    for (size_t i = 0; i < element->count; i++)
        end = spell(stpcpy(end, i ? "," : "{"), weft_ctype_member(element, i, NULL));
    end = stpcpy(end, element->count ? "}" : names[element->kind]);
    for (; type != element; type = weft_ctype_member(type, 0, NULL))
        end += sprintf(end, "[%zu]", type->count);
    return end;
}

bool check_text(const char *text) {
    const weft_signature *signature = NULL, *again = NULL;
    int error = weft_signature_parse(&signature, text);
    if (error) {
        check(error == WEFT_EINVAL && !signature, text, "the wrong error");
        check(strlen(text) > 4096 || strstr(weft_last_error(), text), text, weft_last_error());
        return false;
    }
    const weft_ctype *type = weft_signature_result(signature);
    check(is_sound(type), text, "the result's layout is wrong");
    char plain[4097], *end = stpcpy(spell(plain, type), "(");
    for (size_t i = 0; (type = weft_signature_argument(signature, i)); i++) {
        check(type->size > 0 && is_sound(type), text, "an argument's layout is wrong");
        end = spell(stpcpy(end, i ? "," : ""), type);
    }
    stpcpy(end, ")");
    check(weft_signature_parse(&again, plain) == 0 && again == signature, text,
          "its plain spelling is another signature");
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    if (text) check_text(text);
    free(text);
    return 0;
}
