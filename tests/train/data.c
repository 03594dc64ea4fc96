/* Data files as people have them, and as they should not. */
#include "tests/train/harness.h"
#include <stdio.h>

#define IMAGES "train-images-idx3-ubyte"
#define LABELS "train-labels-idx1-ubyte"
#define PREFIXED(prefix) "for f in t*; do mv $f " prefix "$(echo $f | sed s/t10k/test/); done"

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
        PREFIXED("emnist-digits-") " && gzip -k * && touch emnist-digits-mapping.txt",
        PREFIXED("'my %s [data]_'"),
        "mkdir raw processed && mv t* raw && touch processed/training.pt",
        "mkdir -p FashionMNIST/raw && gzip -k t* && mv t* FashionMNIST/raw",
        "mkdir -p EMNIST/raw/gzip && " PREFIXED("EMNIST/raw/gzip/emnist-mnist-"),
        "rm * && ln -s ../data link",
        "mkdir train test && mv train-* train && mv t10k-* test",
        "for f in *; do mv $f x && mkdir $f && mv x $f/$f; done", /* as on Kaggle */
        "mkdir old && cp ../tiny/* old && for f in ../tiny/*; do cp $f tiny-${f##*/}; done",
        "mkdir train t10k && cp ../tiny/train* train && mv t10k-* t10k",
    };
    write_data("tiny", &(data_spec){5, 5, 2, 3, 3});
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
        {"rm " LABELS, "copy/ has no " LABELS},
        {"rm t10k*", "copy/ has no t10k-images"},
        {"rm " IMAGES " && mkdir " IMAGES, "copy/ has no " IMAGES},
        {"rm " LABELS " && mkdir raw && cp ../data/* raw", "copy/ has no " LABELS},
        {"rm " LABELS " && " PREFIXED("emnist-"), "copy/ has no emnist-" LABELS},
        {"printf '\\0\\0\\14\\1\\0\\0\\0\\1\\0\\0\\1\\0' >" LABELS, "has the label 256"},
        {"printf '\\0\\0\\14\\2\\0\\0\\0\\1\\0\\0\\0\\2labelled' >" LABELS, "have 2 numbers"},
        {"printf '\\0\\0\\14\\1' >" IMAGES, "type 0x0c"},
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
    assert_refused(shell("weft train --data data/" IMAGES "/x"), 1, "Not a directory");
    assert_refused(shell("weft train --data data/-"), 1, "data/-: No such file");
}

static void several_sets_are_named_and_each_can_be_chosen(void **state) {
    (void)state;
    write_data("second", &(data_spec){40, 9, 2, 3, 4});
    json_t *first = json_incref(train("--device cpu --data data"));
    json_t *second = json_incref(train("--device cpu --data second"));
    change_copy(PREFIXED("emnist-digits-") " && cp ../second/* . && " PREFIXED(
        "emnist-letters-") " && mkdir -p KMNIST/raw && cp ../second/* KMNIST/raw");
    assert_refused(shell("weft train --data copy"), 1,
                   "copy/ holds several data sets: KMNIST/raw/, emnist-digits, emnist-letters; "
                   "name one, as in --data copy/KMNIST/raw/\n");
    assert_true(json_equal(first, train("--device cpu --data copy/emnist-digits")));
    assert_true(json_equal(first, train("--device cpu --data copy/emnist-digits-")));
    assert_true(json_equal(second, train("--device cpu --data copy/emnist-letters-" IMAGES)));
    assert_true(json_equal(second, train("--device cpu --data copy/KMNIST/raw/")));
    assert_shell("cd copy && weft train --device cpu --data emnist-letters | grep 6,128,4");
    assert_refused(shell("weft train --data copy/emnist"), 1, "copy/emnist: No such file");
    change_copy("mkdir raw && mv t* raw && cp -r ../second test");
    assert_refused(shell("weft train --data copy"), 1, "several data sets: raw/, test/;");
    json_decref(first);
    json_decref(second);
}

/* Each label is the first of eight big-endian integers. */
static void qmnist_labels_are_read(void **state) {
    (void)state;
    json_t *clean = json_incref(train("--device cpu --data data"));
    change_copy("rm " LABELS " && " PREFIXED("qmnist-"));
    FILE *file = fopen("copy/qmnist-train-labels-idx2-int", "wb");
    assert_non_null(file);
    fwrite((uint8_t[]){0, 0, 12, 2, 0, 0, 0, small_data.train_count, 0, 0, 0, 8}, 12, 1, file);
    for (int i = 0; i < small_data.train_count; i++)
        fwrite((uint8_t[32]){[3] = label_of(&small_data, i), [7] = 4, [10] = 9}, 32, 1, file);
    assert_int_equal(fclose(file), 0);
    assert_true(json_equal(clean, train("--device cpu --data copy")));
    json_decref(clean);
}

/* As in EMNIST's letters. An output's number is still its label, so output 0 is not used. */
static void labels_may_start_at_one(void **state) {
    (void)state;
    change_copy("for f in *labels*; do (head -c 8 $f; tail -c +9 $f | tr '\\0-\\2' '\\1-\\3') >x "
                "&& mv x $f; done");
    assert_true(
        number_of(train("--device cpu --data copy --steps 99 --rates 0.01"), 0, "accuracy") > 0.8);
    assert_refused(shell("weft train --data copy --layers 6,3"), 1, "must be from 4 to 256");
}

static void other_formats_are_told_what_is_needed(void **state) {
    (void)state;
    static const struct {
        const char *name, *words;
    } cases[] = {
        {"mnist_train.csv", "mnist_train.csv is a CSV file"},
        {"TRAIN.CSV.GZ", "is a CSV file"},
        {"mnist.npz", "mnist.npz is a NumPy file"},
        {"train.parquet", "is in another format"},
        {"archive.zip", "must be unpacked first"},
        {"notes", "other"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_shell("rm -rf other && mkdir other && echo 5,0,0 >other/%s", cases[i].name);
        for (int as_file = 0; as_file < 2; as_file++) {
            const outcome *result =
                shell("weft train --data other/%s", as_file ? cases[i].name : "");
            assert_refused(result, 1, cases[i].words);
            assert_refused(result, 1, "the data must be in the IDX format of MNIST");
        }
    }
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
        cmocka_unit_test(several_sets_are_named_and_each_can_be_chosen),
        cmocka_unit_test(qmnist_labels_are_read),
        cmocka_unit_test(labels_may_start_at_one),
        cmocka_unit_test(other_formats_are_told_what_is_needed),
        cmocka_unit_test(a_long_gzip_without_its_checksum_is_cut_off),
        cmocka_unit_test(the_default_shape_follows_the_data),
        cmocka_unit_test(data_sorted_by_class_trains_as_well),
        cmocka_unit_test(a_batch_is_at_most_all_the_samples),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
