#include "dom0/cli/reading.h"

#include "formats/base/clock.h"

#define PROGRESS_DELAY_NS (500 * XT_NS_PER_MS)
#define PROGRESS_INTERVAL_NS (200 * XT_NS_PER_MS)
#define LEAST_HZ ((uint64_t)1000000)
#define MOST_HZ ((uint64_t)100000000000)

enum {
	KEY_JSON = XT_KEY_LONG_ONLY,
	KEY_CPU_HZ,
};

const struct xt_option xt_reading_options[] = {
	{ KEY_JSON, "json", NULL, "print JSON", false },
	{ KEY_CPU_HZ, "cpu-hz", "RATE",
	  "the host's clock rate, such as 2.4G, for a\ncapture that does not state it", false },
	{ 0 },
};

int xt_reading_apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_reading *reading = context;

	if (key == XT_KEY_OPERAND)
		return xt_arguments_take_file(&reading->path, value, err);
	if (key == KEY_JSON) {
		reading->as_json = true;
		return 0;
	}
	if (xt_parse_rate(value, &reading->cpu_hz, err))
		return -EINVAL;
	if (reading->cpu_hz < LEAST_HZ || reading->cpu_hz > MOST_HZ)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "%s Hz is not between 1 MHz and 100 GHz; give a unit, as in 2400M",
			       xt_format_count(reading->cpu_hz).text);
	return 0;
}

static void show_progress(void *context, const char *work, uint64_t done, uint64_t total)
{
	struct xt_reading *reading = context;
	uint64_t now_ns = xt_monotonic_ns();
	char line[128];

	if (now_ns < reading->next_progress_ns)
		return;
	reading->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
	snprintf(line, sizeof(line), "%s: %s%s%s", work, xt_format_size(done).text,
		 total ? " of " : "", total ? xt_format_size(total).text : "");
	xt_console_show_live(reading->console, line);
}

void xt_reading_end_progress(struct xt_reading *reading)
{
	xt_console_show_live(reading->console, NULL);
}

int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax, xt_answer *answer)
{
	struct xt_capture_options options = {
		.cpu_hz = reading->cpu_hz,
		.notes = xt_console_notes(reading->console),
		.progress = { reading->console->is_terminal ? show_progress : NULL, reading },
	};
	struct xt_capture *capture = NULL;
	struct xt_error err;

	if (!reading->path) {
		xt_error_set(&err, "usage", "name a capture file, or - for stdin");
		return xt_arguments_refuse(syntax, &err, reading->console);
	}
	reading->next_progress_ns = xt_monotonic_ns() + PROGRESS_DELAY_NS;
	int result = xt_capture_open(reading->path, &options, &capture, &err);
	if (result == 0)
		result = answer(reading, capture, &err);
	xt_capture_close(capture);
	return result ? xt_console_fail(reading->console, &err) : XT_EXIT_DONE;
}

struct xt_label xt_reading_format_time(const struct xt_capture *capture, uint64_t cycles)
{
	struct xt_label label;

	if (capture->cpu_khz)
		return xt_format_duration(xt_cycles_to_ns(cycles, capture->cpu_khz));
	snprintf(label.text, sizeof(label.text), "%.32s cycles", xt_format_count(cycles).text);
	return label;
}

void xt_reading_set_time(struct xt_json *json, json_t *object, const char *name,
			 const struct xt_capture *capture, uint64_t cycles, uint64_t ns)
{
	char key[64];

	snprintf(key, sizeof(key), "%s_ns", name);
	xt_json_set(json, object, key, capture->cpu_khz ? xt_json_count(ns) : json_null());
	snprintf(key, sizeof(key), "%s_cycles", name);
	xt_json_set(json, object, key, xt_json_count(cycles));
}

void xt_reading_set_basics(struct xt_json *json, json_t *object, const struct xt_capture *capture)
{
	static const char *const sources[] = {
		[XT_RATE_UNKNOWN] = "unknown",
		[XT_RATE_FROM_TRACE] = "trace",
		[XT_RATE_FROM_OPTION] = "option",
	};
	uint64_t cycles = xt_capture_cycles(capture);
	uint64_t khz = capture->cpu_khz;

	xt_reading_set_time(json, object, "duration", capture, cycles,
			    khz ? xt_cycles_to_ns(cycles, khz) : 0);
	xt_json_set(json, object, "cpu_khz", khz ? xt_json_count(khz) : json_null());
	xt_json_set(json, object, "cpu_khz_source", json_string(sources[capture->rate_source]));
	xt_json_set(json, object, "lost_records", xt_json_count(capture->survey.tally.lost));
	xt_json_set(json, object, "lost_records_exact",
		    json_boolean(xt_capture_loss_is_exact(capture)));
}
