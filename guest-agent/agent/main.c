/* xentrail-agent: the command line of the agent proper, and what all its commands share. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "guest-agent/agent/commands.h"
#include "guest-agent/agent/daemon.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/sources.h"
#include "guest-agent/agent/supervisor.h"

struct options {
	const char *config;
	const char *spool;
	const char *ready_file;
	int socket;
	bool only_checks;
};

static const char help[] =
	"Usage: xentrail-agent [OPTION]...\n"
	"       xentrail-agent run -o FOLDER [OPTION]... -- PROGRAM [ARGUMENT]...\n"
	"       xentrail-agent mark TEXT...\n"
	"Let this domain's home trace its kernel and programs.\n"
	"\n"
	"  -c, --config FILE       read FILE, and not " XT_CONFIG_PATH "\n"
	"      --check             print the settings that are in force, and exit\n"
	"      --spool FOLDER      keep the data there, whatever the configuration says\n"
	"      --ready-file FILE   write the process id there once home can call\n"
	"      --serve FD          serve one run on an inherited socket, without Xen\n"
	"  -V, --version           show the version\n"
	"  -h, --help              show this help\n"
	"\n"
	"run records the tracepoints of PROGRAM and its children, and needs no Xen.\n"
	"  -o, --output FOLDER     a new folder for the recording\n"
	"  -p, --probe PROBE       what to record ('event:*')\n"
	"      --probe-file FILE   the same, with one on each line\n"
	"      --max-data SIZE     keep no more\n"
	"      --overwrite         keep the newest events; --max-data is then 32M\n"
	"      --buffer-size SIZE  for each process and CPU (4M)\n"
	"      --sockets           record their sends and receives too, as root\n"
	"      --stacks            with the stack at each\n"
	"      --payload N         and with the first N bytes of each\n"
	"\n"
	"mark writes TEXT as an event, for the sessions that are recording here.\n"
	"\n"
	"Examples:\n"
	"  xentrail-agent --check --config agent.conf\n"
	"  xentrail-agent run -o steps -- sh -c 'xentrail-agent mark begun'\n"
	"\n"
	"See xentrail-agent(1).\n";

static void log_line(void *context, const struct xt_error *note)
{
	struct xt_buffer line = { 0 };

	(void)context;
	xt_buffer_printf(&line, "xentrail-agent: ");
	xt_text_escape(&line, note->text, strlen(note->text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(&line, " [%s]\n", note->tag);
	xt_write_all(STDERR_FILENO, line.data, line.len);
	xt_buffer_release(&line);
}

const struct xt_notes xt_agent_notes = { log_line };

int xt_agent_fail(const struct xt_error *err)
{
	log_line(NULL, err);
	return EXIT_FAILURE;
}

int xt_agent_refuse(const char *argument, const char *fault)
{
	xt_note(&xt_agent_notes, "usage", "\"%.80s\" %s; see `xentrail-agent --help`", argument,
		fault);
	return XT_EXIT_USAGE;
}

static int print(const char *text)
{
	return fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int xt_agent_print_help(void)
{
	return print(help);
}

static int take_socket(struct options *options, const char *text)
{
	struct xt_error unused;
	struct stat status;
	uint64_t fd = 0;

	if (xt_parse_count(text, &fd, &unused) || fd > INT_MAX || fstat((int)fd, &status) ||
	    !S_ISSOCK(status.st_mode))
		return xt_agent_refuse(text, "is not the descriptor of an open socket");
	options->socket = (int)fd;
	return XT_GO_ON;
}

static int take_option(struct options *options, int key, const char *typed)
{
	switch (key) {
	case 'c':
		options->config = optarg;
		return XT_GO_ON;
	case 'k':
		options->only_checks = true;
		return XT_GO_ON;
	case 'r':
		options->ready_file = optarg;
		return XT_GO_ON;
	case 's':
		options->spool = optarg;
		return *optarg && strlen(optarg) < PATH_MAX
			       ? XT_GO_ON
			       : xt_agent_refuse(optarg, "is not a path");
	case 'f':
		return take_socket(options, optarg);
	case 'V':
		return print("xentrail-agent " XT_VERSION "\n");
	case 'h':
		return xt_agent_print_help();
	default:
		return xt_agent_refuse(typed, key == ':' ? "needs a value" : "is not an option");
	}
}

/* Returns XT_GO_ON, or the exit status. */
static int parse_options(int argc, char **argv, struct options *options)
{
	static const struct option names[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, 'k' },
		{ "spool", required_argument, NULL, 's' },
		{ "ready-file", required_argument, NULL, 'r' },
		{ "serve", required_argument, NULL, 'f' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int status = XT_GO_ON;

	while (status == XT_GO_ON && optind < argc) {
		const char *typed = argv[optind];

		status =
			take_option(options, getopt_long(argc, argv, "+:c:Vh", names, NULL), typed);
	}
	return status;
}

int xt_agent_read_config(const char *path, struct xt_config *config, struct xt_error *err)
{
	struct stat status;
	/* Only its absence means the defaults: they allow more than a file that cannot be read may.
	 */
	bool has_file = path || lstat(XT_CONFIG_PATH, &status) == 0 || errno != ENOENT;

	xt_config_init(config);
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
				      xt_supervisor_catch_signals(false) };
	struct xt_supervisor supervisor;
	int result = xt_supervisor_create(&supervisor, false, err)
			     ?: xt_supervisor_start_warden(&supervisor, clean_up, config, err)
			     ?: xt_supervisor_start_holder(&supervisor, config, err);

	serving.notify_socket = supervisor.notify_socket[0];
	result = result ?: xt_serve(&serving, err);
	xt_supervisor_dissolve(&supervisor);
	return result;
}

static int serve_domain(const struct xt_config *config, const char *ready_file,
			struct xt_error *err)
{
#if XT_WITH_XEN
	return xt_daemon_run(config, ready_file, &xt_agent_notes, err);
#else
	(void)config;
	(void)ready_file;
	return XT_FAIL(err, ENODEV, "no-xen",
		       "this was built with XEN=0, for `run` and `mark` alone");
#endif
}

int main(int argc, char **argv)
{
	struct options options = { .socket = -1 };
	struct xt_config config;
	struct xt_error err;

	xt_fill_standard_streams();
	if (argc > 1 && strcmp(argv[1], "run") == 0)
		return xt_command_run(argc - 1, argv + 1);
	if (argc > 1 && strcmp(argv[1], "mark") == 0)
		return xt_command_mark(argc - 1, argv + 1);

	int status = parse_options(argc, argv, &options);
	if (status != XT_GO_ON)
		return status;

	int result = xt_agent_read_config(options.config, &config, &err);
	if (options.spool)
		snprintf(config.spool, sizeof(config.spool), "%s", options.spool);
	if (!result && options.only_checks)
		return print_config(&config);
	if (!result)
		result = options.socket >= 0 ? serve_socket(&config, options.socket, &err)
					     : serve_domain(&config, options.ready_file, &err);
	return result ? xt_agent_fail(&err) : EXIT_SUCCESS;
}
