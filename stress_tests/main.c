/* The command line of weft-stress, and its list of scenarios. */
#include "harness.h"
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAD_USAGE = 2, DEFAULT_SECONDS = 2, DEFAULT_WATCHDOG = 60, MOST_SECONDS = 1000000000 };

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

static const stress_scenario *find_scenario(const char *name) {
    for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
        if (strcasecmp(name, scenario->name) == 0) return scenario;
    errx(BAD_USAGE, "there is no scenario named \"%s\"; --list shows them", name);
}

static _Noreturn void list_scenarios(void) {
    for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
        printf("%-22s %s\n", scenario->name, scenario->summary);
    exit(0);
}

static uint64_t parse_whole(const char *option, const char *text, uint64_t least) {
    char *rest;
    errno = 0;
    uint64_t value = strtoull(text, &rest, 10);
    if (errno || rest == text || rest[strspn(rest, " ")] || strchr(text, '-') || value < least)
        errx(BAD_USAGE, "%s is \"%s\", but it takes a whole number from %" PRIu64 " to %" PRIu64,
             option, text, least, UINT64_MAX);
    return value;
}

static double parse_seconds(const char *option, const char *text) {
    char *rest;
    double value = strtod(text, &rest);
    if (rest[strspn(rest, " ")] || !(value > 0 && value <= MOST_SECONDS))
        errx(BAD_USAGE, "%s is \"%s\", but it takes a number of seconds above 0, up to %d", option,
             text, MOST_SECONDS);
    return value;
}

static void require(int error) {
    if (error) errx(BAD_USAGE, "%s", weft_last_error());
}

/* Leaves the scenarios' names in argv, from optind on. */
static stress_options parse_options(int argc, char **argv) {
    static const struct option known[] = {{"list", no_argument, NULL, 'l'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"rounds", required_argument, NULL, 'r'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"seed", required_argument, NULL, 'e'},
                                          {"watchdog", required_argument, NULL, 'w'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"apart", no_argument, NULL, 'a'},
                                          {0}};
    stress_options options = {.watchdog = DEFAULT_WATCHDOG, .seed = weft_now() % 1000000000};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'l': list_scenarios();
        case 's': options.seconds = parse_seconds("--seconds", optarg); break;
        case 'r': options.rounds = parse_whole("--rounds", optarg, 1); break;
        case 't': require(weft_configure("threads", optarg)); break;
        case 'e': options.seed = parse_whole("--seed", optarg, 0); break;
        case 'w': options.watchdog = parse_seconds("--watchdog", optarg); break;
        case 'a': options.apart = true; break;
        case 'h': fputs(usage, stdout); exit(0);
        default: fputs(usage, stderr); exit(BAD_USAGE);
        }
    }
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
    for (int i = optind; i < argc; i++) find_scenario(argv[i]);

    char seed[32];
    snprintf(seed, sizeof seed, "%" PRIu64, options.seed);
    if (WEFT_CHECKED) require(weft_configure("chaos_seed", seed));
    if (options.apart) {
        const stress_scenario *scenario = optind < argc ? find_scenario(argv[optind]) : NULL;
        if (!scenario || !scenario->apart)
            errx(BAD_USAGE, "--apart takes a scenario that starts processes of its own");
        stress_run_apart(scenario, &options);
    }
    printf("seed %s, threads %d%s\n", seed, options.threads, WEFT_CHECKED ? ", checked build" : "");

    int counts[STRESS_SKIPPED + 1] = {0};
    for (int i = optind; i < argc; i++) counts[run(find_scenario(argv[i]), &options)]++;
    if (optind == argc)
        for (const stress_scenario *scenario = scenarios; scenario; scenario = scenario->next)
            counts[run(scenario, &options)]++;
    printf("%d passed, %d failed, %d could not run\n", counts[STRESS_PASSED], counts[STRESS_FAILED],
           counts[STRESS_SKIPPED]);
    return counts[STRESS_FAILED] ? 1 : 0;
}
