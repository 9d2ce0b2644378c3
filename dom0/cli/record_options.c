#include "dom0/cli/record_options.h"

#include <ctype.h>
#include <string.h>

#include "dom0/collect/flight.h"
#include "dom0/session/registry.h"
#include "dom0/xen/tbuf.h"
#include "formats/base/units.h"

#define DEFAULT_FLIGHT_BYTES (128 * XT_MIB)
#define MIN_FLIGHT_BYTES (4 * XT_KIB)
#define MIN_QUEUE_BYTES (64 * XT_KIB)
#define MIN_PART_BYTES (64 * XT_KIB)

enum {
	STOCK_PAGES = 32,
	GOOD_PAGES = 512,
	/* Xen's table counts pages in 16 bits. */
	MAX_PAGES = 65535,
};

enum {
	KEY_KEEP_STALE = XT_KEY_LONG_ONLY,
	KEY_DESCRIBE,
	KEY_NO_DESCRIBE,
	KEY_QUEUE,
	KEY_ROTATE_SIZE,
	KEY_ROTATE_TIME,
	KEY_KEEP_PARTS,
	KEY_KEEP,
	KEY_ON_CRASH,
	KEY_KEEP_CRASHES,
	KEY_CONSOLE_LOGS,
	KEY_RING_DIR,
	KEY_READY_FILE,
	KEY_NAME,
	KEY_DOMAIN,
	KEY_OVERWRITE,
	KEY_FORCE,
};

static const struct xt_option table[] = {
	{ 'e', "evt-mask", "EVENTS", "a mask, or names such as sched.min,hvm (all)", true },
	{ 'c', "cpu-mask", "CPUS", "a list such as 0,2-5, or a mask (all)", true },
	{ KEY_DOMAIN, "domain", "DOMAINS", "names or ids, such as web,db (all)", false },
	{ 'S', "trace-buf-size", "SIZE",
	  "Xen's buffer for each CPU, in pages or with a\nunit (xentrace 32, record 512); without\nxen-patches it is fixed until reboot",
	  true },
	{ 's', "poll-sleep", "TIME",
	  "the longest wait between passes, in ms or with\na unit (100 for a pipe, otherwise 250)",
	  true },
	{ 'T', "time-interval", "TIME", "stop after this, in seconds or with a unit", true },
	{ 'D', "discard-buffers", NULL, "discard records from before (record does)", true },
	{ KEY_KEEP_STALE, "keep-stale", NULL, "keep them (xentrace does)", false },
	{ 'x', "dont-disable-tracing", NULL, "leave tracing on at the end", true },
	{ 'X', "start-disabled", NULL, "wait for another program to switch it on", true },
	{ KEY_DESCRIBE, "describe", NULL, "add the clock rate and domain names (record does)",
	  false },
	{ KEY_NO_DESCRIBE, "no-describe", NULL, "write only Xen's records (xentrace does)", false },
	{ 'r', "reserve-disk-space", "SIZE",
	  "stop with this much disk left, in MiB or with\na unit; 0 fills the disk (50)", true },
	{ 'z', "compress", NULL, "write zstd (record does, for a name in .zst)", false },
	{ KEY_FORCE, "force", NULL, "replace FILE even if it is a trace (xentrace does)", false },
	{ KEY_QUEUE, "queue", "SIZE", "memory for records that wait for the disk (64M)", false },
	{ KEY_ROTATE_SIZE, "rotate-size", "SIZE", "begin a new part at this size", false },
	{ KEY_ROTATE_TIME, "rotate-time", "TIME", "begin a new part after this time", false },
	{ KEY_KEEP_PARTS, "keep-parts", "N", "remove all but the last N parts", false },
	{ 'M', "memory-buffer", "SIZE", "flight recorder: keep this much of the newest", true },
	{ KEY_KEEP, "keep", "TIME", "flight recorder: keep this long, within -M (128M)", false },
	{ KEY_OVERWRITE, "overwrite", NULL, "flight recorder: keep it in Xen's own buffers",
	  false },
	/* Marked as stock, so that --o stays short for it. */
	{ KEY_ON_CRASH, "on-crash", NULL, "flight recorder: save it when a guest may have\ncrashed",
	  true },
	{ KEY_KEEP_CRASHES, "keep-crashes", "N", "crash files to keep for each guest (5)", false },
	{ KEY_CONSOLE_LOGS, "console-logs", "DIR", "xenconsoled's logs (/var/log/xen/console)",
	  false },
	{ KEY_RING_DIR, "ring-dir", "DIR", "a tmpfs for the flight recorder (" XT_FLIGHT_DIR ")",
	  false },
	{ KEY_READY_FILE, "ready-file", "FILE", "write the pid here once recording has begun",
	  false },
	{ KEY_NAME, "name", "NAME", "a name for `xentrail sessions`, `stop` and `snapshot`",
	  false },
	{ 't', "log-thresh", "N", "does nothing", true },
	{ 'v', "verbose", NULL, "say more, and let Xen's libraries speak", false },
	{ 'V', "version", NULL, "show the version", true },
	{ 0 },
};

struct xt_record_options xt_record_defaults(bool is_drop_in)
{
	return (struct xt_record_options){
		.is_drop_in = is_drop_in,
		.session = {
			.discard = !is_drop_in,
			.describe = !is_drop_in,
			.output.reserve_bytes = XT_DEFAULT_RESERVE_BYTES,
			.output.force = is_drop_in,
			.output.truncates = is_drop_in,
			.queue_bytes = 64 * XT_MIB,
			.flight_dir = XT_FLIGHT_DIR,
			.crashes_kept = 5,
			.console_dir = "/var/log/xen/console",
		},
	};
}

static int parse_pages(const char *text, struct xt_session_options *session, struct xt_error *err)
{
	uint64_t bytes = 0;

	if (xt_parse_size(text, XT_PAGE_BYTES, &bytes, err))
		return -EINVAL;
	/* Xen clamps it further, and the session says so. */
	session->pages = xt_min(xt_round_up(bytes, XT_PAGE_BYTES) / XT_PAGE_BYTES, MAX_PAGES);
	session->pages_were_given = session->pages != 0;
	return 0;
}

static int add_domains(const char *text, struct xt_session_options *session, struct xt_error *err)
{
	do {
		text += strspn(text, " \t");
		size_t span = strcspn(text, ",");
		size_t len = span;
		size_t used = strlen(session->domains);

		while (len && isspace((unsigned char)text[len - 1]))
			len--;
		if (!len)
			return XT_FAIL(err, EINVAL, "usage",
				       "a name is empty; give names or ids, such as web,db");
		if (used + len + 2 > sizeof(session->domains))
			return XT_FAIL(err, EINVAL, "limit",
				       "the list is longer than %zu bytes; give ids, not names",
				       sizeof(session->domains) - 2);
		snprintf(session->domains + used, len + 2, "%s%.*s", used ? "," : "", (int)len,
			 text);
		text += span;
	} while (*text++);
	return 0;
}

static int parse_poll(const char *text, uint64_t *poll_ns, struct xt_error *err)
{
	bool is_negative = text[0] == '-' && isdigit((unsigned char)text[1]);
	int result = xt_parse_duration(text + is_negative, XT_NS_PER_MS, poll_ns, err);

	if (is_negative && *poll_ns)
		*poll_ns = UINT64_MAX;
	return result;
}

static int parse_size_from(uint64_t least, const char *text, uint64_t *bytes, struct xt_error *err)
{
	if (xt_parse_size(text, 1, bytes, err))
		return -EINVAL;
	if (*bytes < least)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "%s is too small; give at least %s, with a unit such as 64M",
			       xt_format_size(*bytes).text, xt_format_size(least).text);
	return 0;
}

/* As in the stock xentrace, 0 means no flight recorder. */
static int parse_flight_size(const char *text, uint64_t *bytes, struct xt_error *err)
{
	if (xt_parse_size(text, 1, bytes, err) == 0 && *bytes == 0)
		return 0;
	return parse_size_from(MIN_FLIGHT_BYTES, text, bytes, err);
}

static int refuse_zero(int result, const uint64_t *value, struct xt_error *err)
{
	if (result == 0 && *value == 0)
		return XT_FAIL(err, EINVAL, "bad-number", "it must be more than 0");
	return result;
}

static int parse_positive_time(const char *text, uint64_t *ns, struct xt_error *err)
{
	return refuse_zero(xt_parse_duration(text, XT_NS_PER_S, ns, err), ns, err);
}

static int parse_positive_count(const char *text, uint64_t *count, struct xt_error *err)
{
	return refuse_zero(xt_parse_count(text, count, err), count, err);
}

static void apply_unchecked(struct xt_record_options *options, int key, const char *value)
{
	struct xt_session_options *session = &options->session;

	switch (key) {
	case 'D':
	case KEY_KEEP_STALE:
		session->discard = key == 'D';
		break;
	case KEY_DESCRIBE:
	case KEY_NO_DESCRIBE:
		session->describe = key == KEY_DESCRIBE;
		options->has_describe = true;
		break;
	case 'x':
		session->leave_on = true;
		break;
	case 'X':
		session->only_listen = true;
		break;
	case 'z':
		session->output.compress = true;
		break;
	case KEY_FORCE:
		session->output.force = true;
		break;
	case KEY_OVERWRITE:
		session->overwrites = true;
		break;
	case KEY_ON_CRASH:
		session->on_crash = true;
		break;
	case KEY_CONSOLE_LOGS:
		session->console_dir = value;
		break;
	case KEY_RING_DIR:
		session->flight_dir = value;
		session->flight_dir_was_given = true;
		break;
	case KEY_READY_FILE:
		session->ready_path = value;
		break;
	case 'v':
		options->verbose = true;
		break;
	case 'V':
		options->wants_version = true;
		break;
	default:
		options->has_threshold = true;
	}
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_record_options *options = context;
	struct xt_session_options *session = &options->session;
	struct xt_cpuset on_the_largest_host;

	options->has_queue |= key == KEY_QUEUE;
	options->has_crash_settings |= key == KEY_KEEP_CRASHES || key == KEY_CONSOLE_LOGS;
	switch (key) {
	case XT_KEY_OPERAND:
		return xt_arguments_take_file(&session->path, value, err);
	case 'e':
		return xt_event_choice_add(&options->events, value, err);
	case 'c':
		session->cpus = value;
		return xt_cpuset_parse(value, XT_MAX_CPUS, &on_the_largest_host, err);
	case KEY_DOMAIN:
		return add_domains(value, session, err);
	case 'S':
		return parse_pages(value, session, err);
	case 's':
		session->poll_was_given = true;
		return parse_poll(value, &session->poll_ns, err);
	case 'T':
		return xt_parse_duration(value, XT_NS_PER_S, &session->duration_ns, err);
	case 'r':
		return xt_parse_size(value, XT_MIB, &session->output.reserve_bytes, err);
	case 'M':
		return parse_flight_size(value, &session->flight_bytes, err);
	case KEY_QUEUE:
		return parse_size_from(MIN_QUEUE_BYTES, value, &session->queue_bytes, err);
	case KEY_ROTATE_SIZE:
		return parse_size_from(MIN_PART_BYTES, value, &session->rotation.bytes, err);
	case KEY_ROTATE_TIME:
		return parse_positive_time(value, &session->rotation.duration_ns, err);
	case KEY_KEEP_PARTS:
		return parse_positive_count(value, &session->rotation.keep_parts, err);
	case KEY_KEEP:
		return parse_positive_time(value, &session->keep_ns, err);
	case KEY_NAME:
		options->name = value;
		return xt_session_registry_check_name(value, err);
	case KEY_KEEP_CRASHES:
		return parse_positive_count(value, &session->crashes_kept, err);
	default:
		apply_unchecked(options, key, value);
		return 0;
	}
}

#define ABOUT                                                                                 \
	"Record Xen's trace buffers to FILE, or to stdout, until -T or a signal. Run it as\n" \
	"root in dom0. Sizes take K, M and G; times take ms, s, m and h."

struct xt_syntax xt_record_syntax(bool is_drop_in)
{
	return (struct xt_syntax){
		.command = is_drop_in ? "xentrace" : "xentrail record",
		.operands = "[FILE]",
		.about = ABOUT,
		.examples = "xentrace -D -T 1 all.trace\n"
			    "xentrace -D -T 2 --keep 1s last.trace",
		.manual = "xentrace(1)",
		.options = table,
		.apply = apply,
	};
}

static const char *find_conflict(const struct xt_record_options *options)
{
	const struct xt_session_options *session = &options->session;
	bool rotates = xt_rotation_is_on(&session->rotation);

	if (session->overwrites && (session->leave_on || session->only_listen || session->keep_ns))
		return "--overwrite keeps what fits in -S, and switches tracing itself; leave out --keep, -x and -X";
	if (session->overwrites && (rotates || options->has_queue))
		return "--overwrite is a flight recorder, which neither rotates nor has a --queue";
	if (session->flight_bytes && rotates)
		return "a flight recorder (-M, --keep, --on-crash) writes one file, and cannot rotate";
	if (session->flight_bytes && options->has_queue)
		return "a flight recorder (-M, --keep, --on-crash) has no --queue; its size is -M";
	if (session->rotation.keep_parts && !rotates)
		return "--keep-parts needs --rotate-size or --rotate-time";
	if (options->has_crash_settings && !session->on_crash)
		return "--keep-crashes and --console-logs need --on-crash";
	return NULL;
}

int xt_record_options_settle(struct xt_record_options *options, const struct xt_notes *notes,
			     struct xt_error *err)
{
	struct xt_session_options *session = &options->session;

	session->selection = xt_event_choice_selection(&options->events);
	session->named_subclasses = options->events.named_subclasses;
	session->flight_bytes_were_given = session->flight_bytes;
	/* Only their numbers put parts in order, and show that one is missing. */
	if (!options->has_describe && xt_rotation_is_on(&session->rotation))
		session->describe = true;
	if (!session->pages)
		session->pages = options->is_drop_in ? STOCK_PAGES : GOOD_PAGES;
	if (!session->flight_bytes &&
	    (session->keep_ns || session->on_crash || session->overwrites || options->is_triggered))
		session->flight_bytes = DEFAULT_FLIGHT_BYTES;
	if (!options->is_drop_in && session->path && xt_target_is_named_compressed(session->path))
		session->output.compress = true;

	const char *conflict = find_conflict(options);
	if (conflict)
		return XT_FAIL(err, EINVAL, "usage", "%s", conflict);
	if (options->has_threshold)
		xt_note(notes, "no-effect",
			"-t does nothing: Xen wakes the collector when a buffer is half full");
	if (!session->selection)
		xt_note(notes, "empty-mask",
			"the mask 0x%x matches no event, since it needs a class (bits 16-27) and a subclass (bits 12-15); try 0x2f000, or a name such as sched",
			options->events.mask);
	return 0;
}
