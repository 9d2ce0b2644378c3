#include "dom0/cli/record_options.h"

#include <ctype.h>
#include <string.h>

#include "dom0/collect/budget.h"
#include "dom0/collect/flight.h"
#include "dom0/xen/tbuf.h"
#include "formats/base/units.h"
#include "formats/base/words.h"

#define MIN_FLIGHT_BYTES (4 * XT_KIB)
#define MIN_QUEUE_BYTES (64 * XT_KIB)
#define MIN_PART_BYTES (64 * XT_KIB)

enum {
	STOCK_PAGES = 32,
	GOOD_PAGES = 512,
	/* Xen's table counts pages in 16 bits. */
	MAX_PAGES = 65535,
};

static int parse_pages(void *context, const char *text, struct xt_error *err)
{
	struct xt_session_options *session = context;
	uint64_t bytes = 0;

	if (xt_parse_size(text, XT_PAGE_BYTES, &bytes, err))
		return -EINVAL;
	/* Xen clamps it further, and the session says so. */
	session->pages = xt_min(xt_round_up(bytes, XT_PAGE_BYTES) / XT_PAGE_BYTES, MAX_PAGES);
	session->pages_were_given = session->pages != 0;
	return 0;
}

static int add_domains(void *context, const char *text, struct xt_error *err)
{
	struct xt_session_options *session = context;
	size_t used = strlen(session->domains);
	const char *list = text;
	size_t len = 0;

	do {
		xt_list_take(&list, &len);
		if (!len)
			return XT_FAIL_USAGE(err,
					     "a name is empty; give names or ids, such as web,db");
	} while (list);
	if (used + strlen(text) + 2 > sizeof(session->domains))
		return XT_FAIL(err, EINVAL, "limit",
			       "the list is longer than %zu bytes; give ids, not names",
			       sizeof(session->domains) - 2);
	/* Only the host's domains can tell which commas belong to names. */
	snprintf(session->domains + used, sizeof(session->domains) - used, "%s\n", text);
	return 0;
}

static int parse_poll(void *context, const char *text, struct xt_error *err)
{
	uint64_t *poll_ns = context;
	bool is_negative = text[0] == '-' && isdigit((unsigned char)text[1]);
	int result = xt_parse_duration(text + is_negative, XT_NS_PER_MS, poll_ns, err);

	if (is_negative && *poll_ns)
		*poll_ns = UINT64_MAX;
	return result;
}

/* As in the stock xentrace, 0 means no flight recorder. */
static int check_flight_size(void *context, const char *text, struct xt_error *err)
{
	uint64_t bytes = *(uint64_t *)context;

	(void)text;
	if (bytes && bytes < MIN_FLIGHT_BYTES)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "%s is too small; give at least %s, with a unit such as 64M",
			       xt_format_size(bytes).text, xt_format_size(MIN_FLIGHT_BYTES).text);
	return 0;
}

static int add_events(void *choice, const char *text, struct xt_error *err)
{
	return xt_event_choice_add(choice, text, err);
}

static int check_cpus(XT_UNUSED void *unused, const char *text, struct xt_error *err)
{
	return xt_cpuset_parse(text, XT_MAX_CPUS, &(struct xt_cpuset){ 0 }, err);
}

static int check_name(XT_UNUSED void *unused, const char *name, struct xt_error *err)
{
	return xt_session_registry_check_name(name, err);
}

static void add_capture_rows(struct xt_record_options *options, struct xt_option *table)
{
	struct xt_session_options *session = &options->session;
	const struct xt_option rows[] = {
		{ 'e', "evt-mask", "EVENTS", "a mask, or names such as sched.min,hvm (all)", true,
		  .parse = add_events, .context = &options->events },
		{ 'c', "cpu-mask", "CPUS", "a list such as 0,2-5, or a mask (all)", true,
		  .text = &session->cpus, .parse = check_cpus },
		{ 0, "domain", "DOMAINS", "names, ids or UUIDs, such as web,db (all)",
		  .parse = add_domains, .context = session },
		{ 'S', "trace-buf-size", "SIZE",
		  "Xen's buffer for each CPU, in pages or with a\nunit (xentrace 32, record 512); without\nxen-patches it is fixed until reboot",
		  true, .parse = parse_pages, .context = session },
		{ 's', "poll-sleep", "TIME",
		  "the longest wait between passes, in ms or with\na unit (100 for a pipe, otherwise 250)",
		  true, .given = &session->poll_was_given, .parse = parse_poll,
		  .context = &session->poll_ns },
		{ 'T', "time-interval", "TIME", "stop after this, in seconds or with a unit", true,
		  .ns = &session->duration_ns },
		{ 'D', "discard-buffers", NULL, "discard records from before (record does)", true,
		  .flag = &session->discard },
		{ 0, "keep-stale", NULL, "keep them (xentrace does)",
		  .cleared = &session->discard },
		{ 'x', "dont-disable-tracing", NULL, "leave tracing on at the end", true,
		  .flag = &session->leave_on },
		{ 'X', "start-disabled", NULL, "wait for another program to switch it on", true,
		  .flag = &session->only_listen },
		{ 0, "describe", NULL, "add the clock rate and domain names (record does)",
		  .flag = &session->describe, .given = &options->has_describe },
		{ 0, "no-describe", NULL, "write only Xen's records (xentrace does)",
		  .cleared = &session->describe, .given = &options->has_describe },
		{ 0, "no-devices", NULL,
		  "do not sample guests' disks and networks\n(xentrace never does)",
		  .cleared = &session->samples_devices },
		{ 'r', "reserve-disk-space", "SIZE",
		  "stop with this much disk left, in MiB or with\na unit; 0 fills the disk (50)",
		  true, .bytes = &session->output.reserve_bytes, .unit = XT_MIB },
		{ 'z', "compress", NULL, "write zstd (record does, for a name in .zst)",
		  .flag = &session->output.compress },
		{ 0, "force", NULL, "replace FILE even if it is a trace (xentrace does)",
		  .flag = &session->output.force },
		{ 0, "queue", "SIZE",
		  "memory for records that wait for the disk\n(by the host's size, from 64M)",
		  .bytes = &session->queue_bytes, .min = MIN_QUEUE_BYTES,
		  .given = &options->has_queue },
		{ 0, "rotate-size", "SIZE", "begin a new part at this size",
		  .bytes = &session->rotation.bytes, .min = MIN_PART_BYTES },
		{ 0, "rotate-time", "TIME", "begin a new part after this time",
		  .ns = &session->rotation.duration_ns, .min = 1 },
		{ 0, "keep-parts", "N", "remove all but the last N parts",
		  .count = &session->rotation.keep_parts, .min = 1 },
		{ 0 },
	};

	xt_options_add(table, rows);
}

static void add_flight_and_session_rows(struct xt_record_options *options, struct xt_option *table)
{
	struct xt_session_options *session = &options->session;
	const struct xt_option rows[] = {
		{ 'M', "memory-buffer", "SIZE", "flight recorder: keep this much of the newest",
		  true, .bytes = &session->flight_bytes, .parse = check_flight_size,
		  .context = &session->flight_bytes },
		{ 0, "keep", "TIME",
		  "flight recorder: keep this long, within -M\n(by the host's size, from 128M)",
		  .ns = &session->keep_ns, .min = 1 },
		{ 0, "overwrite", NULL, "flight recorder: keep it in Xen's own buffers",
		  .flag = &session->overwrites },
		/* Marked as stock, so that --o stays short for it. */
		{ 0, "on-crash", NULL, "flight recorder: save it when a guest may have\ncrashed",
		  true, .flag = &session->on_crash },
		{ 0, "keep-crashes", "N", "crash files to keep for each guest (5)",
		  .count = &session->crashes_kept, .min = 1,
		  .given = &options->has_crash_settings },
		{ 0, "console-logs", "DIR", "xenconsoled's logs (/var/log/xen/console)",
		  .text = &session->console_dir, .given = &options->has_crash_settings },
		{ 0, "ring-dir", "DIR", "a tmpfs for the flight recorder (" XT_FLIGHT_DIR ")",
		  .text = &session->flight_dir, .given = &session->flight_dir_was_given },
		{ 0, "ready-file", "FILE", "write the pid here once recording has begun",
		  .text = &session->ready_path },
		{ 0, "name", "NAME", "a name for `xentrail sessions`, `stop` and `snapshot`",
		  .text = &options->name, .parse = check_name },
		{ 't', "log-thresh", "N", "does nothing", true, .given = &options->has_threshold },
		{ 'v', "verbose", NULL, "say more, and let Xen's libraries speak",
		  .flag = &options->verbose },
		{ 'V', "version", NULL, "show the version", true, .flag = &options->wants_version },
		{ 0, XT_OPERANDS, .file = &session->path },
		{ 0 },
	};

	xt_options_add(table, rows);
}

void xt_record_options_init(struct xt_record_options *options, bool is_drop_in,
			    struct xt_option *table)
{
	add_capture_rows(options, table);
	add_flight_and_session_rows(options, table);
	*options = (struct xt_record_options){
		.session = {
			.discard = !is_drop_in,
			.describe = !is_drop_in,
			.samples_devices = !is_drop_in,
			.output.reserve_bytes = XT_DEFAULT_RESERVE_BYTES,
			.output.force = is_drop_in,
			.output.truncates = is_drop_in,
			.is_drop_in = is_drop_in,
			.flight_dir = XT_FLIGHT_DIR,
			.crashes_kept = 5,
			.console_dir = "/var/log/xen/console",
		},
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
	session->samples_devices &= session->describe;
	session->describes_shortfall = !options->has_describe;
	if (!session->pages)
		session->pages = session->is_drop_in ? STOCK_PAGES : GOOD_PAGES;
	if (!session->flight_bytes &&
	    (session->keep_ns || session->on_crash || session->overwrites || options->is_triggered))
		session->flight_bytes = XT_MIN_DEFAULT_FLIGHT_BYTES;
	if (!session->is_drop_in && session->path && xt_target_is_named_compressed(session->path))
		session->output.compress = true;

	const char *conflict = find_conflict(options);
	if (conflict)
		return XT_FAIL_USAGE(err, "%s", conflict);
	if (options->has_threshold)
		xt_note(notes, "no-effect",
			"-t does nothing: Xen wakes the collector when a buffer is half full");
	if (!session->selection)
		xt_note(notes, "empty-mask",
			"the mask 0x%x matches no event, since it needs a class (bits 16-27) and a subclass (bits 12-15); try 0x2f000, or a name such as sched",
			options->events.mask);
	return 0;
}

struct xt_session_facts xt_record_options_describe(const struct xt_record_options *options)
{
	return (struct xt_session_facts){ options->name, options->session.path,
					  options->session.selection,
					  .is_flight_recorder = options->session.flight_bytes };
}
