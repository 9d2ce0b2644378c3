/* The agent's merge and the life of its sources, with three sources that follow a script. */
#include "guest-agent/agent/sources.h"
#include "tests/unit/support/testing.h"

enum {
	SOURCES = 3,
	EVENTS = 200, /* of each */
};

struct scripted {
	struct xt_event_source source;
	size_t number;
	size_t next;
	uint32_t events_left; /* in this round */
};

static struct {
	struct dice dice;
	uint64_t times[SOURCES][EVENTS];
	uint64_t round_time;
	uint64_t last_time;
	size_t delivered;
	char calls[32]; /* a letter for each start, stop and release, and the source's number */
} script;

static void log_call(char letter, const struct scripted *scripted)
{
	size_t len = strlen(script.calls);

	require(len + 2 < sizeof(script.calls));
	script.calls[len] = letter;
	script.calls[len + 1] = (char)('0' + scripted->number);
}

static int arm(void *self, const struct xt_probe *probe, struct xt_error *err)
{
	struct scripted *scripted = self;

	while (xt_source_table[scripted->number] != scripted->source.ops)
		scripted->number++;
	if (xt_classes_add(scripted->source.env->classes, probe->name, XT_COMMON_FIELDS, err) < 0)
		return -EINVAL;
	return strcmp(probe->name, "bad") ? 0 : XT_FAIL(err, EINVAL, "bad-probe", "refused");
}

static int start(void *self, struct xt_error *err)
{
	(void)err;
	log_call('+', self);
	return 0;
}

static void stop(void *self)
{
	log_call('-', self);
}

static void release(void *self)
{
	log_call('x', self);
}

static void set_watermark(struct scripted *scripted)
{
	scripted->source.watermark = scripted->next < EVENTS
					     ? script.times[scripted->number][scripted->next]
					     : UINT64_MAX;
}

static void begin_round(void *self, uint64_t time)
{
	struct scripted *scripted = self;

	script.round_time = time;
	scripted->events_left = 1 + roll(&script.dice, 50);
	set_watermark(scripted);
	/* As the sockets do, it may claim an earlier time than it has. */
	if (roll(&script.dice, 2))
		scripted->source.watermark = 0;
}

static bool advance(void *self, uint64_t time)
{
	struct scripted *scripted = self;

	for (set_watermark(scripted); scripted->source.watermark <= time; set_watermark(scripted)) {
		if (!scripted->events_left--)
			return true;
		assert_in_range(scripted->source.watermark, script.last_time, script.round_time);
		script.last_time = scripted->source.watermark;
		script.delivered++;
		scripted->next++;
	}
	return false;
}

#define SCRIPTED(kind)                                                                             \
	&(const struct xt_source_ops)                                                              \
	{                                                                                          \
		1U << (kind), sizeof(struct scripted), .release = release, .arm = arm,             \
						       .start = start, .begin_round = begin_round, \
						       .advance = advance, .stop = stop            \
	}

const struct xt_source_ops *const xt_source_table[] = {
	SCRIPTED(XT_PROBE_EVENT),
	SCRIPTED(XT_PROBE_KPROBE),
	SCRIPTED(XT_PROBE_SYSCALL),
	NULL,
};

static const struct xt_config config = { .kinds = XT_ALL_KINDS };

/* The probes come in another order than the table's. */
static void start_all(struct xt_sources *sources)
{
	static const char *const probes[] = { "syscall:c", "event:a", "kprobe:b", "event:d" };
	struct xt_error err;

	for (size_t i = 0; i < XT_COUNT(probes); i++)
		assert_int_equal(xt_sources_add_probe(sources, probes[i], &err), 0);
	require(xt_packet_writer_init(&sources->writer, &(struct xt_limit){ XT_MIB }, 1, -1) == 0);
	assert_int_equal(xt_sources_start(sources, &err), 0);
}

static size_t count_up_to(uint64_t time)
{
	size_t count = 0;

	for (size_t i = 0; i < (size_t)SOURCES * EVENTS; i++)
		count += script.times[i / EVENTS][i % EVENTS] <= time;
	return count;
}

TEST(events_come_in_order_and_a_whole_round_leaves_none_behind)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct xt_sources sources;

		memset(&script, 0, sizeof(script));
		script.dice.state = seed;
		for (size_t source = 0; source < SOURCES; source++) {
			uint32_t step = 2 + roll(&script.dice, 20);

			for (uint64_t i = 0, time = 0; i < EVENTS; i++)
				script.times[source][i] = time += roll(&script.dice, step);
		}
		xt_sources_init(&sources, &config, (struct xt_notes){ 0 });
		start_all(&sources);
		for (uint64_t time = 0; time < 500; time += roll(&script.dice, 100)) {
			if (!xt_sources_drain(&sources, time))
				assert_int_equal(script.delivered, count_up_to(time));
		}
		xt_sources_stop(&sources);
		assert_int_equal(script.delivered, SOURCES * EVENTS);
		xt_sources_release(&sources);
		assert_string_equal(script.calls, "+0+1+2-2-1-0x0x1x2");
	}
}

TEST(a_refused_probe_leaves_no_class_and_no_source_of_its_own)
{
	struct xt_sources sources;
	struct xt_error err;

	memset(&script, 0, sizeof(script));
	xt_sources_init(&sources, &config, (struct xt_notes){ 0 });
	assert_int_equal(xt_sources_add_probe(&sources, "event:a", &err), 0);
	assert_true(xt_sources_add_probe(&sources, "event:bad", &err) < 0);
	assert_true(xt_sources_add_probe(&sources, "kprobe:bad", &err) < 0);
	assert_string_equal(script.calls, "x1");
	assert_true(xt_sources_add_probe(&sources, "socket:tcp", &err) < 0);
	assert_string_equal(err.tag, "probe-unsupported");
	assert_int_equal(sources.classes.count, 1);
	assert_int_equal(sources.count, 1);
	xt_sources_release(&sources);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_in_order_and_a_whole_round_leaves_none_behind),
		cmocka_unit_test(a_refused_probe_leaves_no_class_and_no_source_of_its_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
