#include "formats/xentrace/crash.h"

enum {
	MAX_LINE_BYTES = 200,
};

/* Linux, and then the BSDs. */
static const char *const panics[] = { "Kernel panic", "panic: ", NULL };
/* A panic may not fit in the console's ring, but only a panic ends with these. */
static const char *const panic_endings[] = { "end Kernel panic", "Kernel Offset: ", "Rebooting in ",
					     NULL };
static const char *const shutdowns[] = { "reboot: Restarting system",
					 "kexec_core: Starting new kernel", NULL };
static const char *const boots[] = { "Linux version ", "Logfile Opened", NULL };

bool xt_log_next_line(struct xt_span *text, struct xt_span *line)
{
	if (!text->len)
		return false;

	const uint8_t *end = memchr(text->data, '\n', text->len);
	size_t taken = end ? (size_t)(end - text->data) + 1 : text->len;
	*line = (struct xt_span){ text->data, taken - !!end };
	while (line->len && line->data[line->len - 1] == '\r')
		line->len--;
	*text = (struct xt_span){ text->data + taken, text->len - taken };
	return true;
}

static struct xt_span borrow_log(const struct xt_kv *item, const char *key)
{
	const char *text = xt_kv_borrow_text(item, key) ?: "";

	return (struct xt_span){ (const uint8_t *)text, strlen(text) };
}

static bool has_value(const struct xt_kv *item, const char *key, const char *value)
{
	return strcmp(xt_kv_borrow_text(item, key) ?: "", value) == 0;
}

/* Without its stamps, such as "[    5.120000] " or "[  T73]". */
static struct xt_span skip_stamps(struct xt_span line)
{
	const uint8_t *end;

	while (xt_span_starts_with(line, "[") && (end = memchr(line.data, ']', line.len))) {
		xt_span_skip(&line, end + 1 - line.data);
		xt_span_skip_prefix(&line, " ");
	}
	return line;
}

/* Match only at the start, where the kernel's messages are. A program's may be anywhere. */
static bool is_one_of(struct xt_span line, const char *const *starts)
{
	line = skip_stamps(line);
	xt_span_skip_prefix(&line, "---[ ");
	while (*starts && !xt_span_starts_with(line, *starts))
		starts++;
	return *starts;
}

/* A log spans reboots. A boot's ending is known to be old once the next has begun or ended. */
static struct xt_span skip_earlier_boots(struct xt_span log)
{
	struct xt_span kept = log;
	struct xt_span after_end = log;
	struct xt_span before = log;
	struct xt_span line;

	for (; xt_log_next_line(&log, &line); before = log) {
		if (is_one_of(line, boots))
			kept = after_end = before;
		else if (is_one_of(line, panic_endings))
			after_end = log;
		else if (is_one_of(line, panics) || is_one_of(line, shutdowns))
			kept = after_end;
		if (is_one_of(line, shutdowns))
			after_end = log;
	}
	return kept;
}

static bool contains(struct xt_span line, const char *text)
{
	return memmem(line.data, line.len, text, strlen(text));
}

/*
 * Find the line that explains the guest's end: the last, unless kdump's kernel wrote that after a
 * panic. Returns true if it is an orderly shutdown.
 */
static bool find_panic(struct xt_crash *crash)
{
	struct xt_span log = crash->guest_log;
	struct xt_span line;
	bool is_orderly = false;
	bool has_cause = false;

	while (xt_log_next_line(&log, &line)) {
		if (crash->panic.len && (is_one_of(line, boots) || contains(line, "kdump")))
			return false;
		if (is_one_of(line, shutdowns)) {
			crash->panic.len = 0;
			has_cause = false;
			is_orderly = true;
		} else if (!has_cause &&
			   (is_one_of(line, panics) || is_one_of(line, panic_endings))) {
			has_cause = is_one_of(line, panics);
			if (has_cause || !crash->panic.len)
				crash->panic = skip_stamps(line);
		}
	}
	return is_orderly;
}

/*
 * The domain that a line of Xen's console is about, or -1. *@rest is Xen's own text, and is empty
 * in a line that a guest wrote there, which must never speak for another.
 */
static long find_subject(struct xt_span line, struct xt_span *rest)
{
	static const char *const starts[] = { "Domain ", "Watchdog timer fired for domain ", "d" };
	bool is_xens = xt_span_skip_prefix(&line, "(XEN) ");
	size_t at = !is_xens && xt_span_starts_with(line, "(d") ? strlen("(d") : 0;
	long id = -1;

	if (is_xens)
		line = skip_stamps(line);
	for (size_t i = 0; is_xens && !at && i < XT_COUNT(starts); i++)
		at = xt_span_starts_with(line, starts[i]) ? strlen(starts[i]) : 0;
	for (; at && at < line.len && line.data[at] >= '0' && line.data[at] <= '9' &&
	       id <= UINT16_MAX;
	     at++)
		id = (id < 0 ? 0 : 10 * id) + line.data[at] - '0';
	*rest = (struct xt_span){ line.data, is_xens ? line.len : 0 };
	return id;
}

/* Returns true if Xen says that it crashed. A triple fault is also a way to reboot. */
static bool find_xen_line(struct xt_crash *crash)
{
	struct xt_span log = borrow_log(crash->item, "xen_log");
	struct xt_span line;
	uint64_t id = xt_kv_number(crash->item, "domain");
	bool has_crashed = false;

	while (!has_crashed && xt_log_next_line(&log, &line)) {
		if (find_subject(line, &line) != (long)id)
			continue;
		has_crashed =
			(xt_span_starts_with(line, "Domain ") && contains(line, " crashed ")) ||
			xt_span_starts_with(line, "Watchdog ") ||
			contains(line, " VIRIDIAN CRASH: ");
		if (has_crashed || contains(line, " Triple fault "))
			crash->xen_line = line;
	}
	return has_crashed;
}

struct xt_crash xt_crash_read(const struct xt_kv *item)
{
	struct xt_span log = borrow_log(item, "guest_log");
	struct xt_crash crash = { item, .guest_log = xt_kv_number(item, "own_log")
							     ? log
							     : skip_earlier_boots(log) };
	bool is_orderly = find_panic(&crash) || has_value(item, "devices", "closed");

	if (find_xen_line(&crash) || crash.panic.len || has_value(item, "reason", "crash") ||
	    has_value(item, "reason", "watchdog"))
		crash.verdict = XT_CRASH_CERTAIN;
	else if (has_value(item, "reason", "destroyed"))
		crash.verdict = XT_CRASH_DESTROYED;
	else
		crash.verdict = is_orderly ? XT_CRASH_ORDERLY : XT_CRASH_SUSPECTED;
	crash.panic.len = xt_min(crash.panic.len, MAX_LINE_BYTES);
	crash.xen_line.len = xt_min(crash.xen_line.len, MAX_LINE_BYTES);
	return crash;
}

bool xt_crash_add_finding(const struct xt_crash *crash, const char *key, struct xt_buffer *out)
{
	static const char *const words[] = { "orderly", "destroyed", "suspected", "crashed" };
	size_t len = out->len;

	if (strcmp(key, "verdict") == 0)
		xt_buffer_printf(out, "%s", words[crash->verdict]);
	else if (strcmp(key, "panic") == 0)
		xt_buffer_add(out, crash->panic.data, crash->panic.len);
	else if (strcmp(key, "xen_line") == 0)
		xt_buffer_add(out, crash->xen_line.data, crash->xen_line.len);
	return out->len > len;
}

void xt_crash_format(const struct xt_crash *crash, struct xt_buffer *out)
{
	static const char *const verbs[] = { "restarted", "was destroyed", "restarted", "crashed" };
	const struct xt_kv *item = crash->item;
	const char *name = xt_kv_borrow_text(item, "name");

	xt_buffer_printf(out, "%s%sdomain %ju%s %s at %s", name ?: "", name ? " (" : "",
			 (uintmax_t)xt_kv_number(item, "domain"), name ? ")" : "",
			 verbs[crash->verdict],
			 xt_kv_borrow_text(item, "time") ?: "an unknown time");
	if (!has_value(item, "reason", "destroyed"))
		xt_buffer_printf(out, ", with the reason \"%s\"",
				 xt_kv_borrow_text(item, "reason") ?: "-");
	if (crash->verdict == XT_CRASH_ORDERLY)
		xt_buffer_printf(out, ", after an orderly shutdown");
	else if (crash->verdict == XT_CRASH_DESTROYED)
		xt_buffer_printf(out, "; no reason was seen, and nothing shows a crash");
	else if (crash->verdict == XT_CRASH_SUSPECTED)
		xt_buffer_printf(out, ", and may have crashed%s",
				 crash->xen_line.len
					 ? ""
					 : ": nothing shows a panic, or an orderly shutdown");
	if (crash->panic.len)
		xt_buffer_printf(out, "; its console %s \"%.*s\"",
				 is_one_of(crash->panic, panics) ? "says"
								 : "has only the end of a panic,",
				 (int)crash->panic.len, crash->panic.data);
	else if (crash->xen_line.len)
		xt_buffer_printf(out, "; Xen says \"%.*s\"", (int)crash->xen_line.len,
				 crash->xen_line.data);
}

void xt_crash_format_xen_log(const struct xt_crash *crash, struct xt_buffer *out)
{
	struct xt_span log = borrow_log(crash->item, "xen_log");
	struct xt_span line;
	struct xt_span rest;
	uint64_t id = xt_kv_number(crash->item, "domain");
	bool is_its = false;

	/* A dump of registers follows the line that names its domain. */
	while (xt_log_next_line(&log, &line)) {
		long subject = find_subject(line, &rest);

		if (subject < 0 ? is_its : subject == (long)id)
			xt_buffer_printf(out, "%.*s\n", (int)line.len, line.data);
		if (subject >= 0 && rest.len)
			is_its = subject == (long)id;
	}
}

bool xt_xen_log_has_line(struct xt_span log, const char *start)
{
	for (struct xt_span line; xt_log_next_line(&log, &line);) {
		if (xt_span_skip_prefix(&line, "(XEN) ") &&
		    xt_span_starts_with(skip_stamps(line), start))
			return true;
	}
	return false;
}
