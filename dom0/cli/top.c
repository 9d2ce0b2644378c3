/* `xentrail top`: what each domain is doing, live. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/live/top_sampler.h"
#include "dom0/live/top_screen.h"
#include "dom0/live/top_terminal.h"

#define MIN_INTERVAL_NS (100 * XT_NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * XT_NS_PER_S)

struct request {
	struct xt_top_options top;
	uint64_t count; /* 0 for no end */
	bool as_json;
	const char *prometheus_path;
};

static volatile sig_atomic_t must_stop;

static int refuse_operand(XT_UNUSED void *context, const char *text, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "top watches the running host, and takes no file such as \"%s\"",
			     text);
}

static void on_signal(XT_UNUSED int signal_number)
{
	must_stop = true;
	xt_terminal_restore();
}

/*
 * Sessions block their signals, but we write to stdout ourselves and it may stall. So a second
 * signal must kill. The rings' owner tidies up after either.
 */
static sigset_t take_signals(void)
{
	static const int wanted[] = { SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < XT_COUNT(wanted); i++) {
		sigaddset(&set, wanted[i]);
		sigaction(wanted[i], &action, NULL);
	}
	/* These redraw the screen, or stop us once the terminal is restored. */
	sigaddset(&set, SIGWINCH);
	sigaddset(&set, SIGCONT);
	sigaddset(&set, SIGTSTP);
	return set;
}

static int show(const struct request *request, const struct xt_top_sample *sample, bool is_first,
		struct xt_error *err)
{
	bool is_text = !request->as_json && !request->prometheus_path;

	fputs(is_text && !is_first ? "\n" : "", stdout);
	if ((is_text || request->as_json) &&
	    xt_top_print(sample, is_text ? XT_FORM_TEXT : XT_FORM_JSON_LINE,
			 &(struct xt_top_view){ 0 }, err))
		return -ENOMEM;
	fflush(stdout);
	if (request->prometheus_path)
		return xt_top_write_prometheus(sample, request->prometheus_path, err);
	return 0;
}

static int show_all(const struct request *request, struct xt_top_sampler *sampler,
		    struct xt_error *err)
{
	bool has_screen =
		!request->as_json && !request->prometheus_path && xt_top_screen_is_possible();
	struct xt_top_screen screen = { 0 };
	uint64_t count = 0;
	int result = 0;

	if (has_screen && request->count != 1)
		xt_top_screen_take_keys(&screen);
	while (result == 0 && !must_stop && !screen.has_quit && !ferror(stdout) &&
	       (!request->count || count < request->count)) {
		const struct xt_top_sample *sample;

		result = xt_top_sampler_step(sampler, xt_top_screen_borrow_fd(&screen), &sample,
					     err);
		if (result == 0 && has_screen && !must_stop)
			result = xt_top_screen_update(&screen, sample, err);
		else if (result == 0 && sample && !has_screen)
			result = show(request, sample, count == 0, err);
		count += sample != NULL;
	}
	return result;
}

static int run(struct request *request, struct xt_console *console)
{
	sigset_t signals = take_signals();
	struct xt_top_sampler *sampler = NULL;
	struct xt_error err;
	struct xt_log log;

	xt_log_init(&log, false, xt_console_log, console);
	/* Threads that start now leave the signals to this one. */
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	int result = xt_xen_open(&log, &request->top.xen, &err)
			     ?: xt_top_sampler_open(&request->top, &sampler, &err);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	if (result == 0)
		result = show_all(request, sampler, &err);
	xt_terminal_restore();

	int status = result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
	/* A thread that is stuck may yet use our stack. */
	if (!xt_top_sampler_close(sampler))
		_exit(xt_console_finish(console, status));
	xt_xen_close(request->top.xen);
	return status;
}

int xt_command_top(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail top",
		.operands = "",
		.about =
			"Show how much each domain runs, waits for a CPU and sleeps, what its disks and\nnetwork do, and why it is slow.",
		.examples = "xentrail top -n 1\n"
			    "xentrail top --json -i 500ms -n 2",
		.manual = "xentrail-top(1)",
	};
	struct request request = { { XT_NS_PER_S, true, true, xt_console_notes(console) } };
	const struct xt_option options[] = {
		{ 'i', "interval", "TIME", "the length of a period (1s)",
		  .ns = &request.top.interval_ns, .min = MIN_INTERVAL_NS, .max = MAX_INTERVAL_NS,
		  .refusal = "give a time from 100ms to an hour" },
		{ 'n', "count", "N", "stop after so many periods", .count = &request.count,
		  .min = 1, .refusal = "give 1 or more" },
		{ 0, "json", NULL, "print JSON, an object a line", .flag = &request.as_json },
		{ 0, "prometheus", "FILE", "keep metrics in this file, and print no table",
		  .text = &request.prometheus_path, .min = 1, .refusal = "name a file" },
		{ 0, "no-rates", NULL,
		  "leave out exits and hypercalls, which cost the\nmost to trace",
		  .cleared = &request.top.has_rates },
		{ 0, "no-devices", NULL, "do not sample disks and network interfaces",
		  .cleared = &request.top.has_devices },
		{ 0, XT_OPERANDS, .parse = refuse_operand },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	return status == XT_PROCEED ? run(&request, console) : status;
}
