/* xentrail-agent: its command line, and all that it prints. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "guest-agent/agent/daemon.h"
#include "guest-agent/agent/family.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/source.h"

enum {
	EXIT_USAGE = 2,
	GO_ON = -1,
};

struct options {
	const char *config;
	const char *spool;
	const char *ready_file;
	int socket;
	bool only_checks;
};

static const char help[] =
	"Usage: xentrail-agent [OPTION]...\n"
	"Let this domain's home trace its kernel and programs.\n"
	"\n"
	"  -c, --config FILE       read FILE, and not " XT_CONFIG_PATH "\n"
	"      --check             print the settings that are in force, and exit\n"
	"      --spool FOLDER      keep the data there, whatever the configuration says\n"
	"      --ready-file FILE   write the process id there once home can call\n"
	"      --serve FD          serve one run on an inherited socket, without Xen\n"
	"  -V, --version           print the version\n"
	"  -h, --help              print this\n";

static void say(void *context, const struct xt_error *note)
{
	struct xt_buffer line = { 0 };

	(void)context;
	xt_buffer_printf(&line, "xentrail-agent: ");
	xt_text_escape(&line, note->text, strlen(note->text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(&line, " [%s]\n", note->tag);
	xt_write_all(STDERR_FILENO, line.data, line.len);
	xt_buffer_release(&line);
}

static const struct xt_notes notes = { say };

static int refuse_usage(const char *argument, const char *fault)
{
	xt_note(&notes, "usage", "\"%.80s\" %s; see xentrail-agent --help", argument, fault);
	return EXIT_USAGE;
}

static int print(const char *text)
{
	return fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int take_socket(struct options *options, const char *text)
{
	struct xt_error unused;
	struct stat status;
	uint64_t fd = 0;

	if (xt_parse_count(text, &fd, &unused) || fd > INT_MAX || fstat((int)fd, &status) ||
	    !S_ISSOCK(status.st_mode))
		return refuse_usage(text, "is not the descriptor of an open socket");
	options->socket = (int)fd;
	return GO_ON;
}

static int take_option(struct options *options, int key, const char *typed)
{
	switch (key) {
	case 'c':
		options->config = optarg;
		return GO_ON;
	case 'k':
		options->only_checks = true;
		return GO_ON;
	case 'r':
		options->ready_file = optarg;
		return GO_ON;
	case 's':
		options->spool = optarg;
		return *optarg && strlen(optarg) < PATH_MAX ? GO_ON
							    : refuse_usage(optarg, "is not a path");
	case 'f':
		return take_socket(options, optarg);
	case 'V':
		return print("xentrail-agent " XT_VERSION "\n");
	case 'h':
		return print(help);
	default:
		return refuse_usage(typed, key == ':' ? "needs a value" : "is not an option");
	}
}

/* Returns GO_ON, or the exit status. */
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
	int status = GO_ON;

	while (status == GO_ON && optind < argc) {
		const char *typed = argv[optind];

		status =
			take_option(options, getopt_long(argc, argv, "+:c:Vh", names, NULL), typed);
	}
	return status;
}

static int read_config(const struct options *options, struct xt_config *config,
		       struct xt_error *err)
{
	struct stat status;
	/* Only its absence means the defaults: they allow more than a file that cannot be read may.
	 */
	bool has_file = options->config || lstat(XT_CONFIG_PATH, &status) == 0 || errno != ENOENT;

	xt_config_init(config);
	if (has_file && xt_config_read(config, options->config ?: XT_CONFIG_PATH, err))
		return -EINVAL;
	if (options->spool)
		snprintf(config->spool, sizeof(config->spool), "%s", options->spool);
	return 0;
}

static int print_config(const struct xt_config *config)
{
	printf("allow = %s\n", config->kinds ? xt_list_kinds(config->kinds).text : "none");
	printf("follow-pointers = %s\n", config->allows_pointers ? "yes" : "no");
	printf("uprobe-offsets = %s\n", config->allows_uprobe_offsets ? "yes" : "no");
	if (config->home == XT_ANY_HOME)
		printf("home = any\n");
	else
		printf("home = %d\n", config->home);
	printf("max-data = %ju\n", (uintmax_t)config->max_bytes);
	printf("buffer-size = %ju\n", (uintmax_t)config->buffer_bytes);
	printf("keep-abandoned = %jus\n", (uintmax_t)(config->keep_abandoned_ns / XT_NS_PER_S));
	printf("spool = %s", config->spool);
	return print("\n");
}

static int serve_socket(const struct xt_config *config, int socket, struct xt_error *err)
{
	const struct xt_serving serving = { config, xt_transport_of_socket(socket),
					    xt_family_catch_signals(false) };
	struct xt_family family;
	int result = xt_family_found(&family, false, err)
			     ?: xt_family_start_warden(&family, xt_source_sweep, err)
			     ?: xt_serve(&serving, err);

	xt_family_dissolve(&family);
	return result;
}

/* A file that we open must not take the place of a closed stream. */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY);
	}
}

int main(int argc, char **argv)
{
	struct options options = { .socket = -1 };
	struct xt_config config;
	struct xt_error err;

	fill_standard_streams();

	int status = parse_options(argc, argv, &options);
	if (status != GO_ON)
		return status;

	int result = read_config(&options, &config, &err);
	if (!result && options.only_checks)
		return print_config(&config);
	if (!result)
		result = options.socket >= 0
				 ? serve_socket(&config, options.socket, &err)
				 : xt_daemon_run(&config, options.ready_file, &notes, &err);
	if (result)
		say(NULL, &err);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
