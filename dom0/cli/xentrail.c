/* xentrail: finds the command, and runs it. */
#include <stdio.h>
#include <string.h>

#include "dom0/cli/commands.h"
#include "formats/base/nearest.h"

#if XT_WITH_XEN
#include "dom0/ringd/owner.h"
#define NEEDS_XEN(command) command
#else
#define NEEDS_XEN(command) NULL
#endif

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv, struct xt_console *console);
	const char *summary; /* NULL if it is not for users */
} commands[] = {
	{ "record", NEEDS_XEN(xt_command_record),
	  "record the hypervisor and guests, or arm a flight recorder" },
	{ "nodes", NEEDS_XEN(xt_command_nodes), "list the guests that have an agent" },
	{ "probes", NEEDS_XEN(xt_command_probes), "list what can be probed in one" },
	{ "grant", NEEDS_XEN(xt_command_grant), "let another domain trace guests" },
	{ "pull", NEEDS_XEN(xt_command_pull),
	  "fetch what a recording's nodes or hosts still have" },
	{ "snapshot", NEEDS_XEN(xt_command_snapshot),
	  "save a flight recorder while it goes on recording" },
	{ "recover", xt_command_recover,
	  "save a dead flight recorder, or the rings in a memory dump" },
	{ "top", NEEDS_XEN(xt_command_top), "show what each domain is doing, live" },
	{ "home", NEEDS_XEN(xt_command_home), "run the daemon that holds sessions" },
	{ "start", NEEDS_XEN(xt_command_start), "have the daemon start a session" },
	{ "sessions", NEEDS_XEN(xt_command_sessions), "list the running sessions" },
	{ "stop", NEEDS_XEN(xt_command_stop), "end sessions, and wait for their outputs" },
	{ "break", NEEDS_XEN(xt_command_break),
	  "halt one user's request in a guest, and no other" },
	{ "attach", NEEDS_XEN(xt_command_attach), "give gdb the thread that has halted" },
	{ "info", xt_command_info, "say what a trace holds" },
	{ "dump", xt_command_dump, "print its events in time order" },
	{ "export", xt_command_export, "write it for Perfetto, readers of CTF, or a database" },
	{ "format", xt_command_format, "print its records by the rules of a DEFS file" },
	{ "report", xt_command_report, "answer a question about it: summary, latency, exits, ..." },
	{ "why", xt_command_why, "say why a guest was slow" },
	{ "view", xt_command_view, "see it on a timeline, in a browser" },
	{ "flows", xt_command_flows, "list who talked to whom over sockets, and how fast" },
	{ "sender", xt_command_sender, "go from a receive to where its bytes were sent" },
	{ "receiver", xt_command_receiver, "go from a send to where its bytes were received" },
	{ "explain", xt_command_explain, "say where a request's or a message's time went" },
	{ "envoy", NEEDS_XEN(xt_command_helper), NULL },
};

static void print_help(FILE *out)
{
	fputs("Usage: xentrail COMMAND [OPTION]... [FILE]...\n\nWhole-host tracing for Xen.\n\n",
	      out);
	for (size_t i = 0; i < XT_COUNT(commands); i++) {
		if (commands[i].run && commands[i].summary)
			fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
	}
	fputs("\nExamples:\n"
#if XT_WITH_XEN
	      "  xentrail record -e sched.min -T 2s slow.trace\n"
#endif
	      "  xentrail why web slow.trace\n"
	      "\n`xentrail COMMAND --help` lists a command's options. See xentrail(1).\n",
	      out);
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int run_command(int argc, char **argv, struct xt_console *console)
{
	struct xt_nearest nearest = { argv[0] };
	struct xt_error err;

	for (size_t i = 0; i < XT_COUNT(commands); i++) {
		if (commands[i].summary)
			xt_nearest_offer(&nearest, commands[i].name);
		if (strcmp(commands[i].name, argv[0]) != 0)
			continue;
		if (commands[i].run)
			return commands[i].run(argc, argv, console);
		xt_error_set(
			&err, "built-without-xen",
			"this xentrail was built with XEN=0, and only reads traces; `%s` needs a full build",
			argv[0]);
		return xt_console_fail(console, &err);
	}

	struct xt_hint hint = xt_nearest_hint(&nearest);
	xt_error_set(&err, "usage", "there is no command \"%s\"%s", argv[0],
		     *hint.text ? hint.text : "; `xentrail --help` lists them");
	xt_console_fail(console, &err);
	return XT_EXIT_USAGE;
}

static int dispatch(int argc, char **argv, struct xt_console *console)
{
	if (argc < 2) {
		print_help(stderr);
		return XT_EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		puts("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (!asks_for_help(argv[1]))
		return run_command(argc - 1, argv + 1, console);
	if (argc > 2)
		return run_command(2, (char *[]){ argv[2], "--help", NULL }, console);
	print_help(stdout);
	return XT_EXIT_DONE;
}

int main(int argc, char **argv)
{
	struct xt_console console;

#if XT_WITH_XEN
	if (xt_owner_is_called(argv))
		return xt_owner_main();
#endif
	xt_console_init(&console, "xentrail");
	return xt_console_finish(&console, dispatch(argc, argv, &console));
}
