/* The command lines of xentrail-agent, and all that it prints. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/options.h"
#include "formats/base/signals.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "guest-agent/agent/daemon.h"
#include "guest-agent/agent/own_events.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/sources.h"
#include "guest-agent/agent/standalone.h"
#include "guest-agent/agent/supervisor.h"

#define DEFAULT_OVERWRITTEN_BYTES (32 * XT_MIB)
#define UNLIMITED_BYTES (INT64_MAX / 2)

enum {
	GO_ON = -1, /* in place of an exit status */
	EXIT_USAGE = 2,
	HELP_COLUMN = 26,
};

struct request {
	struct xt_config config;
	const char *config_path;
	const char *spool;
	const char *ready_file;
	int socket;
	bool only_checks;
	bool shows_version;

	/* Of `run`. */
	struct xt_standalone_options run;
	bool wants_sockets;
	struct xt_socket_choice sockets;
};

static void log_line(XT_UNUSED void *context, const struct xt_error *note)
{
	struct xt_buffer line = { 0 };

	xt_buffer_printf(&line, "xentrail-agent: ");
	xt_text_escape(&line, note->text, strlen(note->text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(&line, " [%s]\n", note->tag);
	xt_write_all(STDERR_FILENO, line.data, line.len);
	xt_buffer_release(&line);
}

static const struct xt_notes notes = { log_line };

static int fail(const struct xt_error *err)
{
	log_line(NULL, err);
	return EXIT_FAILURE;
}

static int refuse(const char *text)
{
	xt_note(&notes, "usage", "%s; see `xentrail-agent --help`", text);
	return EXIT_USAGE;
}

static int print(const char *text)
{
	return fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int print_help(const struct xt_option *agent_options, const struct xt_option *run_options)
{
	struct xt_buffer help = { 0 };

	xt_buffer_printf(
		&help, "Usage: xentrail-agent [OPTION]...\n"
		       "       xentrail-agent run -o FOLDER [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		       "       xentrail-agent mark TEXT...\n"
		       "Let this domain's home trace its kernel and programs.\n\n");
	xt_options_format_help(agent_options, HELP_COLUMN, &help);
	xt_buffer_printf(
		&help,
		"  -h, --help              show this help\n\n"
		"run records the tracepoints of PROGRAM and its children, and needs no Xen.\n");
	xt_options_format_help(run_options, HELP_COLUMN, &help);
	xt_buffer_printf(
		&help,
		"\nmark writes TEXT as an event, for the sessions that are recording here.\n\n"
		"Examples:\n"
		"  xentrail-agent --check --config agent.conf\n"
		"  xentrail-agent run -o steps -- sh -c 'xentrail-agent mark begun'\n\n"
		"See xentrail-agent(1).\n");

	int status = print(xt_buffer_borrow_text(&help));
	xt_buffer_release(&help);
	return status;
}

static int parse_socket(void *socket, const char *text, struct xt_error *err)
{
	struct stat status;
	uint64_t fd = 0;

	if (xt_parse_count(text, &fd, err) || fd > INT_MAX || fstat((int)fd, &status) ||
	    !S_ISSOCK(status.st_mode))
		return XT_FAIL(err, EINVAL, "usage",
			       "\"%.80s\" is not the descriptor of an open socket", text);
	*(int *)socket = (int)fd;
	return 0;
}

static int add_probe(void *context, const char *text, const struct xt_probe *probe,
		     struct xt_error *err)
{
	struct request *request = context;

	if (*probe->node)
		return XT_FAIL(err, EINVAL, "bad-probe",
			       "here a probe has no node; leave out \"%s:\"", probe->node);
	request->config.kinds |= 1U << probe->kind;
	xt_words_add(&request->run.probes, "%s", text);
	return request->run.probes.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int parse_probe(void *request, const char *text, struct xt_error *err)
{
	return xt_probe_option_read(text, add_probe, request, err);
}

static int parse_probe_file(void *request, const char *path, struct xt_error *err)
{
	return xt_probe_file_read(path, add_probe, request, err);
}

static int parse_payload(void *sockets, const char *text, struct xt_error *err)
{
	return xt_socket_choice_set(sockets, "payload", text, err);
}

/* Returns GO_ON, or the exit status. */
static int parse_options(struct request *request, bool is_run, int argc, char **argv)
{
	/* clang-format off */
	const struct xt_option agent_options[] = {
		{ 'c', "config", "FILE", "read FILE, and not " XT_CONFIG_PATH,
		  .text = &request->config_path },
		{ 0, "check", NULL, "print the settings that are in force, and exit",
		  .flag = &request->only_checks },
		{ 0, "spool", "FOLDER", "keep the data there, whatever the configuration says",
		  .text = &request->spool, .min = 1, .max = PATH_MAX - 1, .refusal = "give a path" },
		{ 0, "ready-file", "FILE", "write the process id there once home can call",
		  .text = &request->ready_file },
		{ 0, "serve", "FD", "serve one run on an inherited socket, without Xen",
		  .parse = parse_socket, .context = &request->socket },
		{ 'V', "version", NULL, "show the version", .flag = &request->shows_version },
		{ 0 },
	};
	const struct xt_option run_options[] = {
		{ 'o', "output", "FOLDER", "a new folder for the recording",
		  .text = &request->run.output },
		{ 'p', "probe", "PROBE", "what to record ('event:*')",
		  .parse = parse_probe, .context = request },
		{ 0, "probe-file", "FILE", "the same, with one on each line",
		  .parse = parse_probe_file, .context = request },
		{ 0, "max-data", "SIZE", "keep no more", .bytes = &request->run.limit.max_bytes,
		  .min = 4 * XT_KIB, .max = UNLIMITED_BYTES, .refusal = "give 4K or more" },
		{ 0, "overwrite", NULL, "keep the newest events; --max-data is then 32M",
		  .flag = &request->run.limit.overwrites },
		{ 0, "buffer-size", "SIZE", "for each process and CPU (4M)",
		  .bytes = &request->config.program_buffer_bytes,
		  .min = XT_MIN_PROGRAM_BUFFER_BYTES, .max = XT_MAX_PROGRAM_BUFFER_BYTES,
		  .refusal = "give a size from 128K to 32M", .refusal_tag = "bad-config" },
		{ 0, "sockets", NULL, "record their sends and receives too, as root",
		  .flag = &request->wants_sockets },
		{ 0, "stacks", NULL, "with the stack at each", .flag = &request->sockets.wants_stacks },
		{ 0, "payload", "N", "and with the first N bytes of each",
		  .parse = parse_payload, .context = &request->sockets },
		{ 0, XT_OPERANDS, .rest = &request->run.command },
		{ 0 },
	};
	/* clang-format on */
	struct xt_options_fault fault;
	enum xt_options_outcome outcome =
		xt_options_parse(is_run ? run_options : agent_options, argc, argv, &fault);

	if (outcome == XT_OPTIONS_PARSED)
		return GO_ON;
	if (outcome == XT_OPTIONS_HELP || outcome == XT_OPTIONS_SHORT_HELP)
		return print_help(agent_options, run_options);
	if (fault.option)
		xt_error_prefix(&fault.err, "--%s", fault.option->name);
	if (strcmp(fault.err.tag, "usage") == 0)
		return refuse(fault.err.text);
	fail(&fault.err);
	return EXIT_USAGE;
}

/* With no @path, it reads the usual file if there is one. */
static int read_config(const char *path, struct xt_config *config, struct xt_error *err)
{
	struct stat status;
	/* An unreadable file is an error, since the defaults may allow more than it does. */
	bool has_file = path || lstat(XT_CONFIG_PATH, &status) == 0 || errno != ENOENT;

	return has_file ? xt_config_read(config, path ?: XT_CONFIG_PATH, err) : 0;
}

static int print_config(const struct xt_config *config)
{
	printf("allow = %s\n", config->kinds ? xt_list_kinds(config->kinds).text : "none");
	printf("follow-pointers = %s\n", config->allows_pointers ? "yes" : "no");
	printf("uprobe-offsets = %s\n", config->allows_uprobe_offsets ? "yes" : "no");
	printf("break = %s\n", *config->breakable ? config->breakable : "none");
	printf("max-halt = %jums\n", (uintmax_t)(config->max_halt_ns / XT_NS_PER_MS));
	if (config->home == XT_ANY_HOME)
		printf("home = any\n");
	else
		printf("home = %d\n", config->home);
	printf("max-data = %ju\n", (uintmax_t)config->max_bytes);
	printf("buffer-size = %ju\n", (uintmax_t)config->buffer_bytes);
	printf("keep-abandoned = %jus\n", (uintmax_t)(config->keep_abandoned_ns / XT_NS_PER_S));
	printf("program-buffer-size = %ju\n", (uintmax_t)config->program_buffer_bytes);
	printf("program-prefault = %ju\n", (uintmax_t)config->program_prefault_bytes);
	printf("program-sockets = %s\n", config->sockets);
	printf("spool = %s", config->spool);
	return print("\n");
}

static void clean_up(const struct xt_config *config, pid_t agent)
{
	xt_sources_clean_up(XT_ALL_KINDS, config, agent);
}

static int serve_socket(const struct xt_config *config, int socket, struct xt_error *err)
{
	struct xt_serving serving = { config, xt_transport_of_socket(socket),
				      xt_signals_take(0, err) };
	struct xt_supervisor supervisor;
	int result = xt_supervisor_create(&supervisor, false, err)
			     ?: xt_supervisor_start_cleanup(&supervisor, clean_up, config, err)
			     ?: xt_supervisor_start_debug(&supervisor, config, err);

	serving.handoff = supervisor.handoff[0];
	result = result ?: xt_serve(&serving, err);
	xt_supervisor_finish(&supervisor);
	return result;
}

static int command_agent(struct request *request)
{
	struct xt_config *config = &request->config;
	struct xt_error err;

	if (request->shows_version)
		return print("xentrail-agent " XT_VERSION "\n");
	if (read_config(request->config_path, config, &err))
		return fail(&err);
	if (request->spool)
		snprintf(config->spool, sizeof(config->spool), "%s", request->spool);
	if (request->only_checks)
		return print_config(config);
	if (request->socket >= 0)
		return serve_socket(config, request->socket, &err) ? fail(&err) : EXIT_SUCCESS;
#if XT_WITH_XEN
	return xt_daemon_run(config, request->ready_file, &notes, &err) ? fail(&err) : EXIT_SUCCESS;
#else
	xt_note(&notes, "no-xen", "this was built with XEN=0, for `run` and `mark` alone");
	return EXIT_FAILURE;
#endif
}

/* It chooses our descendants, since the program will be our child. We are never recorded. */
static int add_socket_probe(struct request *request, struct xt_error *err)
{
	struct xt_buffer probe = { 0 };

	request->sockets.pids[request->sockets.pid_count++] = getpid();
	request->sockets.wants_children = true;
	xt_socket_choice_format(&request->sockets, &probe);

	const char *text = xt_buffer_borrow_text(&probe);
	int result = probe.failed ? XT_FAIL_MEMORY(err) : parse_probe(request, text, err);
	xt_buffer_release(&probe);
	return result;
}

/* It reads no configuration: that guards a guest from its home, and there is no home here. */
static int command_run(struct request *request)
{
	struct xt_standalone_options *run = &request->run;
	struct xt_error err;
	int status = EXIT_FAILURE;

	if (!run->output)
		return refuse("\"run\" needs -o and a new folder");
	if (!*run->command)
		return refuse("\"run\" needs a program");
	if (!request->wants_sockets && request->sockets.wants_stacks)
		return refuse("\"--stacks\" needs --sockets");
	if (!request->wants_sockets && request->sockets.payload_bytes)
		return refuse("\"--payload\" needs --sockets");
	if (!run->limit.max_bytes)
		run->limit.max_bytes =
			run->limit.overwrites ? DEFAULT_OVERWRITTEN_BYTES : UNLIMITED_BYTES;
	if ((!run->probes.count && parse_probe(request, "event:*", &err)) ||
	    (request->wants_sockets && add_socket_probe(request, &err)))
		return fail(&err);
	if (xt_standalone_run(run, &request->config, &notes, &status, &err) == 0)
		return status;
	fail(&err);
	return status ?: EXIT_FAILURE;
}

static int command_mark(struct xt_config *config, char **words)
{
	struct xt_buffer text = { 0 };
	struct xt_error err;
	int status = EXIT_SUCCESS;

	words += *words && strcmp(*words, "--") == 0;
	if (!*words)
		return refuse("\"mark\" needs a text");
	/* The file may be unreadable to this user, and we want only the sockets' folder from it. */
	if (read_config(NULL, config, &err))
		xt_config_init(config);
	for (size_t i = 0; words[i]; i++)
		xt_buffer_printf(&text, "%s%s", i ? " " : "", words[i]);
	if (text.failed || text.len >= XENTRAIL_MAX_PAYLOAD_BYTES)
		status = refuse("\"mark\" takes a text of less than 64 KiB");
	else if (!xt_mark(config, xt_buffer_borrow_text(&text)))
		xt_note(&notes, "no-session", "no session is recording this user's marks");
	xt_buffer_release(&text);
	return status;
}

int main(int argc, char **argv)
{
	struct request request = { .socket = -1 };
	bool is_run = argc > 1 && strcmp(argv[1], "run") == 0;
	bool is_mark = argc > 1 && strcmp(argv[1], "mark") == 0;
	int skipped = is_run || is_mark;

	xt_fill_standard_streams();
	xt_config_init(&request.config);
	/* A mark's text may begin with a dash, so its only option is a lone --help. */
	if (is_mark && (argc != 3 || strcmp(argv[2], "--help") != 0))
		return command_mark(&request.config, argv + 2);
	/* Each probe adds its own kind. Marks are always recorded. */
	if (is_run)
		request.config.kinds = 1U << XT_PROBE_EVENT;

	int status = parse_options(&request, is_run, argc - skipped, argv + skipped);
	if (status == GO_ON)
		status = is_run ? command_run(&request) : command_agent(&request);
	xt_words_release(&request.run.probes);
	return status;
}
