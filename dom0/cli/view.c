/* `xentrail view`: the trace on a timeline, in a browser. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/view/serve.h"

struct request {
	struct xt_reading reading;
	struct xt_viewer viewer;
	const char *listen;
	const char *output;
	bool wants_control;
	char dir[PATH_MAX];
	struct xt_reader_side *side; /* in the reader */
};

static const struct xt_syntax syntax = {
	.command = "xentrail view",
	.operands = "[FILE]...",
	.about =
		"Serve a page with the trace on a timeline, and print its address. It lasts until Ctrl-C,\n"
		"or until its ssh connection ends; under nohup it outlives that.\n"
		"A FILE is a capture, a recording, or a folder of captures or of CTF. It may be packed with\n"
		"gzip, bzip2, xz, zstd, tar or zip.",
	.examples = "xentrail view sched.trace",
	.manual = "xentrail-view(1)",
};

static int serve_trace(void *request, struct xt_cursor *cursor, struct xt_error *err)
{
	return xt_reader_serve(((struct request *)request)->side, cursor, err);
}

static int read_trace(void *context, const char *const *paths, size_t count,
		      struct xt_reader_side *side)
{
	struct request *request = context;
	struct xt_reading *reading = &request->reading;

	request->side = side;
	/* The range and the filters were meant for the first trace. */
	if (request->viewer.results.count)
		*reading = (struct xt_reading){ reading->console,
						.trace.event_files = reading->trace.event_files };
	reading->trace.paths = (struct xt_texts){ (const char **)paths, count };
	reading->trace.progress = (struct xt_progress){ xt_reader_notify_progress, side };
	reading->console->copy = xt_reader_notify_line;
	reading->console->copy_context = side;
	return xt_reading_run(reading, &syntax, serve_trace);
}

static int find_paths(struct request *request, struct xt_error *err)
{
	const struct xt_texts *paths = &request->reading.trace.paths;

	for (size_t i = 0; i < paths->count; i++) {
		char absolute[PATH_MAX];
		struct stat file;

		if (strcmp(paths->list[i], "-") != 0 && !realpath(paths->list[i], absolute))
			return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", paths->list[i]);
		if (strcmp(paths->list[i], "-") == 0 || stat(absolute, &file) ||
		    !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
			return XT_FAIL_USAGE(
				err,
				"the viewer reads a trace many times, so save %s in a file first",
				paths->list[i]);
		xt_words_add(&request->viewer.paths, "%s", absolute);
	}
	return 0;
}

static int check(struct request *request, struct xt_error *err)
{
	const char *output = request->output ?: ".";

	if (!request->wants_control && request->output)
		return XT_FAIL_USAGE(err, "--output needs --control");
	if (!request->wants_control && !request->reading.trace.paths.count)
		return XT_FAIL_USAGE(err, "name a trace, or give --control");
	if (!request->wants_control)
		return find_paths(request, err);
	if (!XT_WITH_XEN)
		return XT_FAIL(err, ENOTSUP, "built-without-xen",
			       "this xentrail was built with XEN=0; --control needs a full build");
	if (!realpath(output, request->dir) || access(request->dir, W_OK | X_OK))
		return XT_FAIL_ERRNO(err, "cannot-open", "--output: cannot write in %s", output);
	request->viewer.dir = request->dir;
	return find_paths(request, err);
}

int xt_command_view(int argc, char **argv, struct xt_console *console)
{
	struct request request = { { console }, { .read = read_trace, .context = &request }, "0" };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "listen", "[ADDRESS:]PORT", "listen there (127.0.0.1, and any free port)",
		  .text = &request.listen },
		{ 0, "control", NULL, "let the page start, snapshot and stop sessions",
		  .flag = &request.wants_control },
		{ 'o', "output", "DIR", "where those are saved (the working folder)",
		  .text = &request.output },
	};
	const struct xt_texts *filters = &request.reading.trace.filters;
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	xt_reading_add_options(options, &request.reading);
	/* Those before it, --filter, --from and --to, only say what the page shows at first. */
	for (struct xt_option *option = xt_options_find(options, "events"); *option->name; option++)
		option->forwarded = &request.viewer.options;

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED) {
		int result = check(&request, &err)
				     ?: xt_viewer_serve(&request.viewer, request.listen, filters,
							&notes, &err);

		status = result ? xt_arguments_fail(&syntax, &err, console) : XT_EXIT_DONE;
	}
	xt_viewer_release(&request.viewer);
	xt_reading_release(&request.reading);
	return status;
}
