/* Any bytes as all that an agent says to home, heard by a real run that writes a real recording. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/session/agents/agent_clock.h"
#include "dom0/session/agents/agent_protocol.h"
#include "tests/fuzz/support/checks.h"

enum {
	FLAG_FOLLOWS = 1,
	FLAG_OVERWRITES = 2,
	FLAG_BEST_EFFORT = 4,
	FLAG_HVM = 8,
};

static const struct xt_home home = { 0, "dom0", 1000000 };
static struct xt_span script;
static size_t ratelimit; /* so that home can answer one message before it gets the next */

static ssize_t read_script(const struct xt_transport *transport, void *data, size_t len)
{
	(void)transport;
	if (!script.len)
		return -1;
	len = xt_min(xt_min(len, script.len), ratelimit);
	memcpy(data, script.data, len);
	script.data += len;
	script.len -= len;
	ratelimit -= len;
	return (ssize_t)len;
}

static ssize_t swallow(const struct xt_transport *transport, const void *data, size_t len)
{
	(void)transport;
	(void)data;
	return (ssize_t)len;
}

static void hang_up(const struct xt_transport *transport)
{
	(void)transport;
}

const struct xt_home *xt_guests_borrow_home(const struct xt_guests *guests)
{
	(void)guests;
	return &home;
}

bool xt_guests_is_alive(struct xt_guests *guests, uint32_t domain)
{
	return !guests && domain;
}

int xt_guests_call(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		   struct xt_error *err)
{
	assert(!guests && domain && token && err);
	return 0;
}

int xt_guests_connect(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		      struct xt_transport *transport, struct xt_error *err)
{
	*transport = (struct xt_transport){ read_script, swallow, NULL, hang_up, -1 };
	return xt_guests_call(guests, domain, token, err);
}

void xt_guests_withdraw_call(struct xt_guests *guests, uint32_t domain,
			     const struct xt_run_token *token)
{
	assert(!guests && domain && token);
}

void xt_log_log(struct xt_log *log, xentoollog_level level, const char *format, ...)
{
	assert(log && level && format);
}

void xt_log_error(struct xt_log *log, const struct xt_error *err)
{
	(void)log;
	check_error(err);
}

/* It would take most of the time. */
int fsync(int fd)
{
	return fd < 0 ? -1 : 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
	(void)kind;
	(void)place;
	assert(!(file->st_mode & 077));
	return remove(path);
}

static void converse(struct xt_agent_conn *run)
{
	struct xt_wire_message message;
	struct xt_error err;

	for (unsigned int turn = 0; run->stage != XT_STAGE_OVER; turn++) {
		struct xt_span rest = script;

		ratelimit =
			xt_wire_take(&rest, &message, &err) ? script.len : script.len - rest.len;
		run->retry_ns = 0;
		if (run->stage == XT_STAGE_RUNNING && turn % 4 == 0)
			run->goal = XT_GOAL_OVER;
		xt_agent_protocol_step(run);
		if (run->marking == XT_CPUID_MARKS_WANTED)
			xt_agent_clock_ask_for_marks(run);
		else if (run->marking != XT_CPUID_MARKS_IDLE)
			xt_agent_clock_end_marks(run);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const probes[] = { "kprobe:f" };
	struct xt_log log = { 0 };
	struct xt_recording_writer recording;
	struct xt_error err;
	char dir[PATH_MAX];

	if (!size)
		return 0;
	snprintf(dir, sizeof(dir), "%s/wire-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	int result = mkdtemp(dir)
			     ? xt_recording_writer_create(&recording, dir,
							  &(struct xt_recording_writer_origin){
								  0, home.cpu_khz, xt_read_tsc() },
							  &err)
			     : -1;
	assert(result == 0);

	const struct xt_agent_conn_plan plan = { .log = &log,
						 .notes = make_checked_notes(),
						 .recording = &recording,
						 .timeout_ns = 60 * XT_NS_PER_S,
						 .is_best_effort = data[0] & FLAG_BEST_EFFORT,
						 .follows = data[0] & FLAG_FOLLOWS,
						 .overwrites = data[0] & FLAG_OVERWRITES };
	struct xt_agent_conn run = { .plan = &plan,
				     .probes = probes,
				     .probe_count = XT_COUNT(probes),
				     .facts.max_bytes = XT_MIB,
				     .goal = XT_GOAL_RUNNING };
	script = (struct xt_span){ data + 1, size - 1 };
	xt_agent_protocol_call(&run, &(struct xt_guest){ 1, "web", .is_hvm = data[0] & FLAG_HVM });
	converse(&run);
	if (run.has_failed)
		check_error(&run.error);
	assert(!run.is_homes_fault && run.node_dir.bytes <= size);

	xt_agent_conn_release(&run);
	xt_recording_writer_release(&recording);
	result = nftw(dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	assert(result == 0);
	return 0;
}
