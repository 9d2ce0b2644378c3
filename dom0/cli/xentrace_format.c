/* The drop-in xentrace_format, with the stock tool's command line and exit statuses. */
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "dom0/cli/console.h"
#include "dom0/export/formatting.h"

#define HELP                                                                                      \
	"Usage: xentrace_format [-c MHZ] DEFS < TRACE\n"                                          \
	"Print each record of a Xen trace by the rules in the file DEFS.\n"                       \
	"\n"                                                                                      \
	"  -c MHZ  show tsc in seconds, for a clock of this rate, such as 2596.095\n"             \
	"\n"                                                                                      \
	"A rule is a line with an event's id and a template. The id 0 serves all other events:\n" \
	"  0x21011  CPU%(cpu)d %(tsc)d preempted %(1)08x\n"                                       \
	"The keys are cpu, tsc, reltsc, event, and 1 to 7.\n"                                     \
	"\n"                                                                                      \
	"Examples:\n"                                                                             \
	"  xentrail-gen defs >rules\n"                                                            \
	"  xentrace_format -c 2400 rules <all.trace >all.txt\n"                                   \
	"\n"                                                                                      \
	"See xentrace_format(1).\n"

static volatile sig_atomic_t is_stopped;

static void stop(XT_UNUSED int number)
{
	is_stopped = 1;
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = stop };

	sigaction(SIGHUP, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
}

/* As with the stock tool, options end at the first operand. It leaves optind at DEFS. */
static int parse_options(int argc, char **argv, double *mhz, struct xt_error *err)
{
	for (;;) {
		const char *argument = optind < argc ? argv[optind] : "";
		int option = getopt(argc, argv, "+:c:");

		if (option == -1)
			break;
		if (option == ':')
			return XT_FAIL_USAGE(err, "-c: its MHZ is missing");
		if (option != 'c')
			return XT_FAIL_USAGE(err, "there is no option %s", argument);
		if (xt_formatting_parse_mhz(optarg, mhz, err)) {
			xt_error_prefix(err, "-c");
			return -EINVAL;
		}
	}
	return optind < argc ? 0 : XT_FAIL_USAGE(err, "DEFS is missing");
}

/* glibc counts these blanks and marks of direction as visible, and Python does not. */
static bool is_invisible(wint_t character)
{
	return character == 0xa0 || character == 0xad || character == 0xfeff ||
	       (character >= 0x2000 && character <= 0x200f) ||
	       (character >= 0x2028 && character <= 0x202f) ||
	       (character >= 0x205f && character <= 0x206f);
}

static void print_quoted_character(wint_t character, char quote)
{
	if (character == '\\' || character == (wint_t)quote)
		printf("\\%c", (int)character);
	else if (character == '\t' || character == '\n' || character == '\r')
		printf("\\%c", character == '\t' ? 't' : character == '\n' ? 'n' : 'r');
	else if (character == ' ' || (iswgraph(character) && !is_invisible(character)))
		printf("%lc", character);
	else if (character <= 0xff)
		printf("\\x%02x", character);
	else
		printf(character <= 0xffff ? "\\u%04x" : "\\U%08x", character);
}

/* As Python's repr() shows a file's name, in which a stray byte is a surrogate. */
static void print_quoted(const char *name)
{
	char quote = strchr(name, '\'') && !strchr(name, '"') ? '"' : '\'';

	setlocale(LC_CTYPE, "C.UTF-8");
	putchar(quote);
	while (*name) {
		wchar_t character = 0;
		size_t left = strlen(name);
		size_t len = mbrtowc(&character, name, left, &(mbstate_t){ 0 });
		bool is_stray = len > left;

		print_quoted_character(is_stray ? (wchar_t)(0xdc00 + (uint8_t)*name) : character,
				       quote);
		name += is_stray ? 1 : len;
	}
	putchar(quote);
}

/* The stock tool prints Python's exception, on stdout, if it cannot have the DEFS file. */
static void print_exception(const char *path, int code, const struct xt_error *err)
{
	bool names_file = strcmp(err->tag, "cannot-open") == 0 || code == EISDIR;

	if (!names_file && strcmp(err->tag, "cannot-read") != 0)
		return;
	printf("[Errno %d] %s%s", code, strerror(code), names_file ? ": " : "");
	if (names_file)
		print_quoted(path);
	putchar('\n');
}

static int format_stdin(const char *defs_path, double mhz, struct xt_console *console,
			struct xt_error *err)
{
	struct xt_formatting *formatting = NULL;
	int result =
		xt_formatting_open(defs_path, mhz, xt_console_notes(console), &formatting, err);

	if (result) {
		print_exception(defs_path, -result, err);
		return result;
	}
	catch_signals();
	xt_formatting_watch(formatting, &is_stopped);
	result = xt_formatting_add_file(formatting, "-", err);
	if (!result)
		result = xt_formatting_finish(formatting, err);
	xt_formatting_close(formatting);
	return result;
}

int main(int argc, char **argv)
{
	struct xt_console console;
	struct xt_error err;
	double mhz = 0;

	xt_console_init(&console, "xentrace_format");
	if (parse_options(argc, argv, &mhz, &err)) {
		fputs(HELP, stderr);
		return xt_console_fail(&console, &err);
	}
	if (optind + 1 < argc) {
		struct xt_notes notes = xt_console_notes(&console);

		xt_note(&notes, "no-effect",
			"\"%s\" and all else after DEFS is ignored; put -c before DEFS, and give the trace on stdin",
			argv[optind + 1]);
	}

	int result = format_stdin(argv[optind], mhz, &console, &err);
	return xt_console_finish(&console, result ? xt_console_fail(&console, &err) : XT_EXIT_DONE);
}
