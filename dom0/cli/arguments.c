#include "dom0/cli/arguments.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	HELP_COLUMN = 32,
};

static int print_help(const struct xt_syntax *syntax, const struct xt_option *options,
		      struct xt_error *err)
{
	static const struct xt_option help[] = { { 'h', "help", NULL, "show this help" }, { 0 } };
	struct xt_buffer out = { 0 };

	xt_buffer_printf(&out, "Usage: %s [OPTION]...%s%s\n\n%s\n\n", syntax->command,
			 *syntax->operands ? " " : "", syntax->operands, syntax->about);
	xt_options_format_help(options, HELP_COLUMN, &out);
	xt_options_format_help(help, HELP_COLUMN, &out);
	xt_buffer_printf(&out, "\nExamples:\n  ");
	for (const char *at = syntax->examples; *at; at++)
		xt_buffer_printf(&out, *at == '\n' ? "%c  " : "%c", *at);
	printf("%s\n\nSee %s.\n", xt_buffer_borrow_text(&out), syntax->manual);

	int result = out.failed ? XT_FAIL_MEMORY(err) : 0;
	xt_buffer_release(&out);
	return result;
}

int xt_arguments_read(const struct xt_syntax *syntax, const struct xt_option *options, int argc,
		      char **argv, struct xt_console *console)
{
	struct xt_options_fault fault;
	enum xt_options_outcome outcome = xt_options_parse(options, argc, argv, &fault);

	if (outcome == XT_OPTIONS_PARSED)
		return XT_PROCEED;
	if (outcome == XT_OPTIONS_HELP || outcome == XT_OPTIONS_SHORT_HELP) {
		if (print_help(syntax, options, &fault.err))
			return xt_console_fail(console, &fault.err);
		return outcome == XT_OPTIONS_SHORT_HELP && syntax->is_stock ? XT_EXIT_FAILED
									    : XT_EXIT_DONE;
	}
	if (fault.option && fault.option->key)
		xt_error_prefix(&fault.err, "-%c (--%s)", fault.option->key, fault.option->name);
	else if (fault.option)
		xt_error_prefix(&fault.err, "--%s", fault.option->name);
	return xt_arguments_refuse(syntax, &fault.err, console);
}

int xt_arguments_refuse(const struct xt_syntax *syntax, const struct xt_error *err,
			struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);

	xt_note(&notes, err->tag, "%s; see `%s --help`", err->text, syntax->command);
	return syntax->is_stock ? XT_EXIT_FAILED : XT_EXIT_USAGE;
}

int xt_usage(const struct xt_syntax *syntax, struct xt_console *console, const char *format, ...)
{
	struct xt_error err = { "usage" };
	va_list values;

	va_start(values, format);
	vsnprintf(err.text, sizeof(err.text), format, values);
	va_end(values);
	return xt_arguments_refuse(syntax, &err, console);
}

int xt_arguments_fail(const struct xt_syntax *syntax, const struct xt_error *err,
		      struct xt_console *console)
{
	return strcmp(err->tag, "usage") == 0 ? xt_arguments_refuse(syntax, err, console)
					      : xt_console_fail(console, err);
}
