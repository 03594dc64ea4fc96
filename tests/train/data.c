/* Data files as people have them, and as they should not. */
#include "tests/train/harness.h"

#define IMAGES "train-images-idx3-ubyte"
#define LABELS "train-labels-idx1-ubyte"

/* Makes "copy" a copy of the data, and runs the change in it. */
static void change_copy(const char *change) {
    assert_shell("rm -rf copy && cp -r data copy && cd copy && %s", change);
}

static void other_names_and_forms_give_the_same_results(void **state) {
    (void)state;
    static const char *const changes[] = {
        "gzip *",
        "gzip -k *",
        "gzip " IMAGES " && mv " IMAGES ".gz " IMAGES,
        "mv " IMAGES " " IMAGES ".gz",
        "mv " IMAGES " train-images.idx3-ubyte && mkdir " IMAGES,
        "gzip * && for f in *; do mv $f $(echo $f | tr a-z A-Z); done",
        "mv t10k-images-idx3-ubyte test_images_idx3_ubyte",
        "ln -sf ../data/" IMAGES " . && echo junk >._" IMAGES,
    };
    json_t *clean = json_incref(train("--device cpu --data data"));
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        change_copy(changes[i]);
        if (!json_equal(clean, train("--device cpu --data copy"))) fail_msg("%s", changes[i]);
    }
    json_decref(clean);
}

static void bad_files_are_named(void **state) {
    (void)state;
    static const struct {
        const char *change, *words;
    } cases[] = {
        {"rm " LABELS, "copy has no " LABELS},
        {"rm t10k*", "copy has no t10k-images"},
        {"mv " IMAGES " x && mkdir " IMAGES " && mv x " IMAGES "/" IMAGES, IMAGES " is a folder"},
        {"ln -sf nowhere " IMAGES, "cannot open copy/" IMAGES},
        {": >" IMAGES, IMAGES " is cut off in its header"},
        {"truncate -s 10 " IMAGES, IMAGES " is cut off in its header"},
        {"truncate -s -1 " IMAGES, IMAGES " is cut off after 249 of its 250"},
        {"gzip " IMAGES " && truncate -s 700 " IMAGES ".gz", IMAGES ".gz is cut off"},
        {"gzip " IMAGES " && truncate -s -3 " IMAGES ".gz", "cut off before its checksum"},
        {"gzip " IMAGES " && truncate -s -8 " IMAGES ".gz && printf 12345678 >>" IMAGES ".gz",
         IMAGES ".gz is damaged"},
        {"gzip <" IMAGES " | gzip >twice && mv twice " IMAGES, "gzipped twice"},
        {"echo more >>" LABELS, LABELS " is longer than"},
        {"echo '<html>Not found</html>' >" IMAGES, IMAGES " is not an IDX file"},
        {"printf '\\0\\0\\15\\1' >" IMAGES, "type 0x0d"},
        {"printf '\\0\\0\\10\\1\\0\\0\\0\\0' >" LABELS, LABELS " holds no data"},
        {"printf '\\0\\0\\10\\3zzzzzzzzzzzz' >" IMAGES, IMAGES " is too large"},
        {"cp t10k-labels* " LABELS, "has 250 images, but copy/" LABELS " has 70 labels"},
        {"cp " IMAGES " " LABELS, LABELS " does not hold labels"},
        {"cp ../turned/t10k* .", "of 2x3, but copy/t10k-images-idx3-ubyte has images of 3x2"},
        {"cp t10k-labels* train-labels.idx1-ubyte", "differ; keep only one"},
    };
    write_data("turned", &(data_spec){5, 5, 3, 2, 3});
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        change_copy(cases[i].change);
        assert_refused(shell("weft train --device cpu --data copy"), 1, cases[i].words);
    }
    assert_refused(shell("weft train --data %%s%%n"), 1, "data folder %s%n: No such file");
    assert_refused(shell("weft train --data data/" IMAGES), 1, "Not a directory");
}

/* With a long file, zlib unzips straight into the caller's memory, which is another path. */
static void a_long_gzip_without_its_checksum_is_cut_off(void **state) {
    (void)state;
    write_data("long", &(data_spec){2000, 5, 8, 8, 3});
    assert_shell("gzip long/* && truncate -s -8 long/" IMAGES ".gz");
    assert_refused(shell("weft train --device cpu --data long"), 1, "is cut off");
}

static void the_default_shape_follows_the_data(void **state) {
    (void)state;
    write_data("letters", &(data_spec){600, 100, 13, 12, 26});
    json_t *models = train("--device cpu --data letters --steps 150 --rates 0.01");
    assert_true(number_of(models, 0, "accuracy") > 0.8);
    assert_shell("weft train --device cpu --data letters | grep 156,128,26");
}

static void data_sorted_by_class_trains_as_well(void **state) {
    (void)state;
    write_data("sorted", &(data_spec){5000, 500, 8, 8, 10, .sorted = true});
    json_t *models = train("--device cpu --data sorted --batch 32 --rates 0.01");
    assert_true(number_of(models, 0, "accuracy") > 0.9);
}

static void a_batch_is_at_most_all_the_samples(void **state) {
    (void)state;
    write_data("few", &(data_spec){5, 1, 2, 3, 3});
    json_t *exact = json_incref(train("--device cpu --data few --batch 5 --steps 1"));
    assert_true(json_equal(exact, train("--device cpu --data few")));
    json_decref(exact);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_names_and_forms_give_the_same_results),
        cmocka_unit_test(bad_files_are_named),
        cmocka_unit_test(a_long_gzip_without_its_checksum_is_cut_off),
        cmocka_unit_test(the_default_shape_follows_the_data),
        cmocka_unit_test(data_sorted_by_class_trains_as_well),
        cmocka_unit_test(a_batch_is_at_most_all_the_samples),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
