/* The command line of weft-stress, and its list of scenarios. */
#include "stress_tests/harness/harness.h"
#include "tools/child.h"
#include "tools/command_line.h"
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 2, DEFAULT_WATCHDOG = 60, MOST_SECONDS = 1000000000 };

static const char usage[] =
    "usage: weft-stress [SCENARIO...] [OPTION...]\n"
    "Runs the scenarios named, or all of them.\n"
    "  --list        list the scenarios\n"
    "  --seconds S   run each for this long (default: 2, or no limit with --rounds)\n"
    "  --rounds N    run each for this many rounds\n"
    "  --threads N   Weft's \"threads\" setting (default: Weft's own)\n"
    "  --seed N      drives the scenarios, and a checked build's delays (default: a new one)\n"
    "  --watchdog S  call a round hung after this long (default: 60)\n";

static stress_scenario *scenarios;

void stress_register(stress_scenario *scenario) {
    stress_scenario **end = &scenarios;
    while (*end) end = &(*end)->next;
    *end = scenario;
}

const stress_scenario *stress_find(const char *name) {
    for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
        if (strcasecmp(name, scenario->name) == 0) return scenario;
    errx(EXIT_USAGE, "there is no scenario named \"%s\"; --list shows them", name);
}

static _Noreturn void list_scenarios(void) {
    for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
        printf("%-22s %s\n", scenario->name, scenario->summary);
    exit(0);
}

static uint64_t parse_whole(const char *option, const char *text, uint64_t least) {
    uint64_t value;
    if (!parse_whole_number(text, least, UINT64_MAX, &value))
        errx(EXIT_USAGE, "%s is \"%s\", but it takes a whole number from %" PRIu64 " to %" PRIu64,
             option, text, least, UINT64_MAX);
    return value;
}

static double parse_seconds(const char *option, const char *text) {
    char *rest;
    double value = strtod(text, &rest);
    if (rest[strspn(rest, " ")] || !(value > 0 && value <= MOST_SECONDS))
        errx(EXIT_USAGE, "%s is \"%s\", but it takes a number of seconds above 0, up to %d", option,
             text, MOST_SECONDS);
    return value;
}

static void require(int error) {
    if (error) errx(EXIT_USAGE, "%s", weft_last_error());
}

/* Leaves the operands, which name scenarios, in argv from argv[1] on, followed by NULL. */
static stress_options parse_options(int argc, char **argv) {
    enum { LIST, SECONDS, ROUNDS, THREADS, SEED, WATCHDOG, APART };
    static const command_option known[] = {
        [LIST] = {"--list"},
        [SECONDS] = {"--seconds", "a number of seconds"},
        [ROUNDS] = {"--rounds", "a whole number"},
        [THREADS] = {"--threads", "a value"},
        [SEED] = {"--seed", "a whole number"},
        [WATCHDOG] = {"--watchdog", "a number of seconds"},
        [APART] = {"--apart"},
        {0},
    };
    stress_options options = {.watchdog = DEFAULT_WATCHDOG, .seed = weft_now() % 1000000000};
    command_line line = {argc, argv, known, .allows_abbreviations = true};
    int operands = 0;
    for (int next; (next = command_line_next(&line)) != COMMAND_LINE_END;) {
        switch (next) {
        case LIST: list_scenarios();
        case SECONDS: options.seconds = parse_seconds("--seconds", line.value); break;
        case ROUNDS: options.rounds = parse_whole("--rounds", line.value, 1); break;
        case THREADS: require(weft_configure("threads", line.value)); break;
        case SEED: options.seed = parse_whole("--seed", line.value, 0); break;
        case WATCHDOG: options.watchdog = parse_seconds("--watchdog", line.value); break;
        case APART: options.apart = true; break;
        case COMMAND_LINE_OPERAND: argv[++operands] = argv[line.next - 1]; break;
        case COMMAND_LINE_HELP: fputs(usage, stdout); exit(0);
        default:
            fprintf(stderr, "weft-stress: %s\n", weft_last_error());
            fputs(usage, stderr);
            exit(EXIT_USAGE);
        }
    }
    argv[operands + 1] = NULL;
    if (options.seconds == 0 && !options.rounds) options.seconds = DEFAULT_SECONDS;
    int64_t threads;
    require(weft_stat("sched.threads", &threads));
    options.threads = (int)threads;
    return options;
}

/* Prints text so that a shell reads it back as it is. */
static void print_quoted(const char *text) {
    bool plain = true;
    for (const char *at = text; *at; at++)
        plain &= isalnum((unsigned char)*at) || strchr("+,-./:_", *at);
    const char *quote = plain ? "" : "'";
    fputs(quote, stdout);
    for (; *text; text++) *text == '\'' ? fputs("'\\''", stdout) : putchar(*text);
    printf("%s ", quote);
}

static void print_command(const char *name, const stress_options *options) {
    printf("to run it again: ");
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (strncmp(*variable, "WEFT_", strlen("WEFT_")) != 0 || !equals) continue;
        printf("%.*s=", (int)(equals - *variable), *variable);
        print_quoted(equals + 1);
    }
    print_quoted(program_invocation_name);
    printf("%s --seed %" PRIu64 " --threads %d", name, options->seed, options->threads);
    if (options->seconds > 0) printf(" --seconds %g", options->seconds);
    if (options->rounds) printf(" --rounds %" PRIu64, options->rounds);
    if (options->watchdog != DEFAULT_WATCHDOG) printf(" --watchdog %g", options->watchdog);
    putchar('\n');
}

static stress_verdict run(const stress_scenario *scenario, const stress_options *options) {
    stress_verdict verdict = stress_run(scenario, options);
    if (verdict == STRESS_FAILED) print_command(scenario->name, options);
    return verdict;
}

int main(int argc, char **argv) {
    stress_options options = parse_options(argc, argv);
    char **names = argv + 1;
    for (char **name = names; *name; name++) stress_find(*name);

    char seed[32];
    snprintf(seed, sizeof seed, "%" PRIu64, options.seed);
    child_resume();
    if (options.apart) {
        const stress_scenario *scenario = *names ? stress_find(*names) : NULL;
        if (!scenario || !scenario->apart)
            errx(EXIT_USAGE, "--apart takes a scenario that starts processes of its own");
        stress_run_apart(scenario, &options);
    }
    printf("seed %s, threads %d%s\n", seed, options.threads, WEFT_CHECKED ? ", checked build" : "");

    int counts[STRESS_SKIPPED + 1] = {0};
    for (char **name = names; *name; name++) counts[run(stress_find(*name), &options)]++;
    if (!*names)
        for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
            counts[run(scenario, &options)]++;
    printf("%d passed, %d failed, %d could not run\n", counts[STRESS_PASSED], counts[STRESS_FAILED],
           counts[STRESS_SKIPPED]);
    return counts[STRESS_FAILED] ? 1 : 0;
}
