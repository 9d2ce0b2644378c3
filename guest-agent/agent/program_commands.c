/* The command lines of `xentrail-agent run` and `mark`. */
#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/units.h"
#include "guest-agent/agent/commands.h"
#include "guest-agent/agent/own_events.h"
#include "guest-agent/agent/standalone.h"
#include "guest-agent/lib/include/xentrail/tracepoint.h"

#define DEFAULT_OVERWRITTEN_BYTES (32 * XT_MIB)
#define MIN_BYTES (4 * XT_KIB)

struct request {
	struct xt_standalone_options options;
	struct xt_config config;
	char **probes;
	bool wants_sockets;
	struct xt_socket_choice sockets;
};

static int add_probe(void *context, const char *text, const struct xt_probe *probe,
		     struct xt_error *err)
{
	struct request *request = context;
	char **place =
		xt_array_grow(&request->probes, request->options.probe_count, sizeof(*place));

	if (*probe->node)
		return XT_FAIL(err, EINVAL, "bad-probe",
			       "here a probe has no node; leave out \"%s:\"", probe->node);
	if (!place || !(*place = strdup(text)))
		return XT_FAIL_MEMORY(err);
	request->options.probe_count++;
	request->config.kinds |= 1U << probe->kind;
	return 0;
}

static int set_limit(struct xt_limit *limit, const char *text, struct xt_error *err)
{
	if (xt_parse_size(text, 1, &limit->max_bytes, err))
		return -EINVAL;
	if (limit->max_bytes < MIN_BYTES || limit->max_bytes > INT64_MAX / 2)
		return XT_FAIL(err, EINVAL, "usage",
			       "--max-data %.40s is out of range; give 4K or more", text);
	return 0;
}

static int take_run_option(struct request *request, int key, const char *typed)
{
	struct xt_error err;
	int result = 0;

	if (key == 'o')
		request->options.output = optarg;
	else if (key == 'w')
		request->options.limit.overwrites = true;
	else if (key == 'p')
		result = xt_probe_option_read(optarg, add_probe, request, &err);
	else if (key == 'f')
		result = xt_probe_file_read(optarg, add_probe, request, &err);
	else if (key == 'm')
		result = set_limit(&request->options.limit, optarg, &err);
	else if (key == 'b')
		result = xt_config_set_program_buffer(&request->config, optarg, &err);
	else if (key == 's')
		request->wants_sockets = true;
	else if (key == 't')
		request->sockets.wants_stacks = true;
	else if (key == 'y')
		result = xt_socket_choice_set(&request->sockets, "payload", optarg, &err);
	else if (key == 'h')
		return xt_agent_print_help();
	else
		return xt_agent_refuse(typed, key == ':' ? "needs a value" : "is not an option");
	if (result)
		xt_agent_fail(&err);
	return result ? XT_EXIT_USAGE : XT_GO_ON;
}

static int parse_run(int argc, char **argv, struct request *request)
{
	static const struct option names[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "probe", required_argument, NULL, 'p' },
		{ "probe-file", required_argument, NULL, 'f' },
		{ "max-data", required_argument, NULL, 'm' },
		{ "overwrite", no_argument, NULL, 'w' },
		{ "buffer-size", required_argument, NULL, 'b' },
		{ "sockets", no_argument, NULL, 's' },
		{ "stacks", no_argument, NULL, 't' },
		{ "payload", required_argument, NULL, 'y' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int status = XT_GO_ON;

	while (status == XT_GO_ON) {
		const char *typed = argv[optind];
		int key = getopt_long(argc, argv, "+:o:p:h", names, NULL);

		if (key < 0)
			break;
		status = take_run_option(request, key, typed);
	}
	if (status == XT_GO_ON && !request->options.output)
		return xt_agent_refuse("run", "needs -o and a new folder");
	if (status == XT_GO_ON && optind == argc)
		return xt_agent_refuse("run", "needs a program");
	if (status == XT_GO_ON && !request->wants_sockets &&
	    (request->sockets.wants_stacks || request->sockets.payload_bytes))
		return xt_agent_refuse(request->sockets.wants_stacks ? "--stacks" : "--payload",
				       "needs --sockets");
	request->options.command = argv + optind;
	return status;
}

/* The program will be our child, and we ourselves are never recorded. */
static int add_socket_probe(struct request *request, struct xt_error *err)
{
	struct xt_buffer probe = { 0 };

	request->sockets.pids[request->sockets.pid_count++] = getpid();
	request->sockets.wants_children = true;
	xt_socket_choice_format(&request->sockets, &probe);

	const char *text = xt_buffer_borrow_text(&probe);
	int result = probe.failed ? XT_FAIL_MEMORY(err)
				  : xt_probe_option_read(text, add_probe, request, err);
	xt_buffer_release(&probe);
	return result;
}

static int run(struct request *request)
{
	struct xt_standalone_options *options = &request->options;
	struct xt_error err;
	int status = EXIT_FAILURE;

	if (!options->probe_count && xt_probe_option_read("event:*", add_probe, request, &err))
		return xt_agent_fail(&err);
	if (request->wants_sockets && add_socket_probe(request, &err))
		return xt_agent_fail(&err);
	if (!options->limit.max_bytes)
		options->limit.max_bytes =
			options->limit.overwrites ? DEFAULT_OVERWRITTEN_BYTES : INT64_MAX / 2;
	options->probes = (const char *const *)request->probes;
	if (xt_standalone_run(options, &request->config, &xt_agent_notes, &status, &err) == 0)
		return status;
	xt_agent_fail(&err);
	return status ?: EXIT_FAILURE;
}

int xt_command_run(int argc, char **argv)
{
	struct request request = { 0 };

	/* The configuration guards a guest from its home, and there is none here. */
	xt_config_init(&request.config);
	request.config.kinds = 1U << XT_PROBE_EVENT;

	int status = parse_run(argc, argv, &request);
	if (status == XT_GO_ON)
		status = run(&request);
	for (size_t i = 0; i < request.options.probe_count; i++)
		free(request.probes[i]);
	free(request.probes);
	return status;
}

int xt_command_mark(int argc, char **argv)
{
	struct xt_buffer text = { 0 };
	struct xt_config config;
	struct xt_error err;
	int first = 1 + (argc > 1 && strcmp(argv[1], "--") == 0);
	int status = EXIT_SUCCESS;

	if (argc == 2 && strcmp(argv[1], "--help") == 0)
		return xt_agent_print_help();
	if (first == argc)
		return xt_agent_refuse("mark", "needs a text");
	/* Its owner may keep it from other users, and all that we want of it is the folder. */
	if (xt_agent_read_config(NULL, &config, &err))
		xt_config_init(&config);
	for (int i = first; i < argc; i++)
		xt_buffer_printf(&text, "%s%s", i > first ? " " : "", argv[i]);
	if (text.failed || text.len >= XENTRAIL_MAX_PAYLOAD_BYTES)
		status = xt_agent_refuse("mark", "takes a text of less than 64 KiB");
	else if (!xt_mark(&config, xt_buffer_borrow_text(&text)))
		xt_note(&xt_agent_notes, "no-session", "no session is recording this user's marks");
	xt_buffer_release(&text);
	return status;
}
