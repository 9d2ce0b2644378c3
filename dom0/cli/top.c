/* `xentrail top`: what each domain is doing, live. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/live/top_sampler.h"
#include "formats/base/clock.h"

#define CLEAR_SCREEN "\033[H\033[J"
#define MIN_INTERVAL_NS (100 * XT_NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * XT_NS_PER_S)

enum {
	KEY_JSON = XT_KEY_LONG_ONLY,
	KEY_PROMETHEUS,
	KEY_NO_RATES,
};

struct request {
	uint64_t interval_ns;
	uint64_t count; /* 0 for no end */
	bool as_json;
	bool has_rates;
	const char *prometheus_path;
};

static volatile sig_atomic_t is_told_to_stop;

static int parse_interval(const char *text, uint64_t *ns, struct xt_error *err)
{
	if (xt_parse_duration(text, XT_NS_PER_S, ns, err))
		return -EINVAL;
	if (*ns < MIN_INTERVAL_NS || *ns > MAX_INTERVAL_NS)
		return XT_FAIL(err, EINVAL, "usage", "give a time from 100ms to an hour");
	return 0;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	switch (key) {
	case 'i':
		return parse_interval(value, &request->interval_ns, err);
	case 'n':
		if (xt_parse_count(value, &request->count, err))
			return -EINVAL;
		return request->count ? 0 : XT_FAIL(err, EINVAL, "usage", "give 1 or more");
	case KEY_JSON:
		request->as_json = true;
		return 0;
	case KEY_PROMETHEUS:
		request->prometheus_path = value;
		return *value ? 0 : XT_FAIL(err, EINVAL, "usage", "name a file");
	case KEY_NO_RATES:
		request->has_rates = false;
		return 0;
	default:
		return XT_FAIL(err, EINVAL, "usage",
			       "top watches the running host, and takes no file such as \"%s\"",
			       value);
	}
}

static void note_signal(int signal_number)
{
	(void)signal_number;
	is_told_to_stop = true;
}

/* A second signal kills, in case stdout is stalled. The rings' owner tidies up after either. */
static sigset_t take_signals(void)
{
	static const int wanted[] = { SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESETHAND };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < XT_COUNT(wanted); i++) {
		sigaddset(&set, wanted[i]);
		sigaction(wanted[i], &action, NULL);
	}
	return set;
}

static int print_text(const struct xt_top_sample *sample, bool is_first, struct xt_error *err)
{
	const char *terminal = getenv("TERM");
	struct winsize size = { 0 };

	if (!isatty(STDOUT_FILENO) || (terminal && strcmp(terminal, "dumb") == 0)) {
		fputs(is_first ? "" : "\n", stdout);
		return xt_top_print(sample, XT_FORM_TEXT, SIZE_MAX, err);
	}
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	fputs(CLEAR_SCREEN, stdout);
	/* The cursor needs the last line. */
	return xt_top_print(sample, XT_FORM_TEXT, size.ws_row > 1 ? size.ws_row - 1U : SIZE_MAX,
			    err);
}

static int show(const struct request *request, const struct xt_top_sample *sample, bool is_first,
		struct xt_error *err)
{
	if (request->as_json ? xt_top_print(sample, XT_FORM_JSON_LINE, SIZE_MAX, err)
			     : !request->prometheus_path && print_text(sample, is_first, err))
		return -ENOMEM;
	fflush(stdout);
	if (request->prometheus_path)
		return xt_top_write_prometheus(sample, request->prometheus_path, err);
	return 0;
}

static int watch(const struct request *request, struct xt_top_sampler *sampler,
		 struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + request->interval_ns;
	uint64_t shown = 0;
	int result = 0;

	while (result == 0 && !is_told_to_stop && !ferror(stdout) &&
	       (!request->count || shown < request->count)) {
		const struct xt_top_sample *sample = NULL;

		if (xt_monotonic_ns() < deadline_ns) {
			result = xt_top_sampler_follow(sampler, deadline_ns, err);
			continue;
		}
		result = xt_top_sampler_read(sampler, &sample, err)
				 ?: show(request, sample, !shown++, err);
		/* After a stall we go on from now, rather than catch up in short periods. */
		deadline_ns = xt_max(deadline_ns + request->interval_ns,
				     xt_monotonic_ns() + request->interval_ns / 2);
	}
	return result;
}

static int run(const struct request *request, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	sigset_t signals = take_signals();
	struct xt_top_sampler *sampler = NULL;
	struct xt_xen *xen = NULL;
	struct xt_error err;
	struct xt_log log;

	xt_log_init(&log, false, xt_console_log, console);
	/* Threads that start now leave the signals to this one. */
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	int result =
		xt_xen_open(&log, &xen, &err)
			?: xt_top_sampler_open(xen, request->has_rates, &notes, &sampler, &err);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	if (result == 0)
		result = watch(request, sampler, &err);

	int status = result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
	/* A thread that is stuck may yet use our stack. */
	if (!xt_top_sampler_close(sampler))
		_exit(xt_console_finish(console, status));
	xt_xen_close(xen);
	return status;
}

int xt_command_top(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ 'i', "interval", "TIME", "the length of a period (1s)", false },
		{ 'n', "count", "N", "stop after so many periods", false },
		{ KEY_JSON, "json", NULL, "print JSON, an object a line", false },
		{ KEY_PROMETHEUS, "prometheus", "FILE",
		  "keep counters in this file, and print no table", false },
		{ KEY_NO_RATES, "no-rates", NULL,
		  "leave out exits and hypercalls, which cost the\nmost to trace", false },
		{ 0 },
	};
	static const struct xt_syntax syntax = {
		.command = "xentrail top",
		.operands = "",
		.about =
			"Show how much each domain runs, waits for a CPU and sleeps, and how often it\nenters Xen.",
		.examples = "xentrail top -n 1\n"
			    "xentrail top --json -i 500ms -n 2",
		.manual = "xentrail-top(1)",
		.options = options,
		.apply = apply,
	};
	struct request request = { .interval_ns = XT_NS_PER_S, .has_rates = true };

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	return outcome == XT_PARSED ? run(&request, console) : xt_arguments_status(outcome);
}
