#include "guest-agent/agent/solo.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/recording/depot.h"
#include "guest-agent/agent/family.h"
#include "guest-agent/agent/intake.h"
#include "guest-agent/agent/subject.h"
#include "guest-agent/programs/reception.h"

#define FLUSH_NS (500 * XT_NS_PER_MS)
/* Left on the disk for the last counts. */
#define RESERVE_BYTES XT_MIB
#define SPOOL_NAME ".spool"

enum {
	POLL_SIGNALS,
	POLL_PROGRAMS,
	POLL_KERNEL,
	/* Old kernels wake us for every event. */
	REST_MS = 5,
};

struct solo {
	const struct xt_solo_options *options;
	const struct xt_notes *notes;
	struct xt_intake intake;
	struct xt_archive recording;
	struct xt_depot depot;
	struct xt_depot_facts facts;
	struct xt_papers papers;
	int spool; /* a folder, if it overwrites */
	bool has_failed;
	struct xt_error failure; /* the first, in writing */
};

static int update_papers(struct solo *solo, struct xt_error *err)
{
	const struct xt_classes *classes = &solo->intake.classes;

	for (size_t id = solo->papers.class_count; id < classes->count; id++) {
		if (xt_papers_add_class(&solo->papers, classes->list[id].class.name,
					classes->list[id].fields, err))
			return -ENOMEM;
	}
	return xt_depot_update_papers(&solo->depot, &solo->papers, err);
}

static int store_packet(void *context, const struct xt_packet *packet, const uint8_t *data,
			bool is_urgent)
{
	struct solo *solo = context;
	struct xt_error err;

	solo->recording.reserve_bytes = is_urgent ? 0 : RESERVE_BYTES;

	int result = update_papers(solo, &err)
			     ?: xt_depot_add_packet(&solo->depot, packet,
						    (struct xt_span){ data, packet->bytes }, &err);
	if (result && !solo->has_failed)
		solo->failure = err;
	solo->has_failed |= result != 0;
	return result;
}

static int begin_depot(struct solo *solo, struct xt_error *err)
{
	struct xt_depot_facts *facts = &solo->facts;
	uint64_t now = xt_node_time();
	struct utsname system = { 0 };

	uname(&system);
	*facts = (struct xt_depot_facts){
		.domain = XT_DOMAIN_UNKNOWN,
		.agent = XT_VERSION,
		.vcpus = solo->intake.setup.cpu_count,
		.clock_khz = solo->intake.clock.khz,
		.max_bytes = solo->options->limit.max_bytes,
		.overwrites = solo->options->limit.overwrites,
		.started_tsc = now,
	};
	snprintf(facts->name, sizeof(facts->name), "%s",
		 *system.nodename ? system.nodename : "node");
	snprintf(facts->kernel, sizeof(facts->kernel), "%s", system.release);
	snprintf(facts->run, sizeof(facts->run), "%016jx", (uintmax_t)now);
	if (!xt_array_grow(&solo->papers.anchors, 0, sizeof(struct xt_anchor)))
		return XT_FAIL_MEMORY(err);
	solo->papers.anchors[solo->papers.anchor_count++] =
		(struct xt_anchor){ now, now, 0, XT_ANCHOR_SAME_COUNTER };
	return xt_archive_save(&solo->recording, false, err)
		       ?: xt_depot_create(&solo->depot, &solo->recording, facts, &solo->papers,
					  err);
}

static int begin_packing(struct solo *solo, struct xt_error *err)
{
	struct xt_packer *packer = &solo->intake.packer;
	const struct xt_limit *limit = &solo->options->limit;

	if (limit->overwrites) {
		mkdirat(solo->recording.folder, SPOOL_NAME, 0700);
		solo->spool = openat(solo->recording.folder, SPOOL_NAME,
				     O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
		if (solo->spool < 0)
			return XT_FAIL_ERRNO(err, "cannot-write", "cannot write in %.500s",
					     solo->recording.path);
	}
	if (xt_packer_init(packer, limit, solo->intake.setup.cpu_count, solo->spool))
		return XT_FAIL_MEMORY(err);
	packer->spool.sink = limit->overwrites ? NULL : store_packet;
	packer->spool.context = solo;
	return 0;
}

static int prepare(struct solo *solo, struct xt_error *err)
{
	const struct xt_solo_options *options = solo->options;
	const struct xt_archive_origin origin = { XT_DOMAIN_UNKNOWN, solo->intake.clock.khz,
						  xt_node_time() };

	if (xt_archive_create(&solo->recording, options->output, &origin, err))
		return -EIO;
	for (size_t i = 0; i < options->probe_count; i++) {
		xt_archive_add_probe(&solo->recording, options->probes[i]);
		if (xt_intake_add_probe(&solo->intake, options->probes[i], err)) {
			xt_error_prefix(err, "%.200s", options->probes[i]);
			return -EINVAL;
		}
	}
	return begin_depot(solo, err) ?: begin_packing(solo, err) ?: xt_intake_start(&solo->intake, err);
}

static void wait_for_work(struct solo *solo, struct pollfd *polls, uint64_t deadline_ns,
			  uint64_t rested_ns, bool *is_urgent)
{
	size_t count = POLL_KERNEL;

	polls[POLL_PROGRAMS] = (struct pollfd){ xt_intake_fd(&solo->intake), POLLIN };
	if (xt_monotonic_ns() >= rested_ns)
		count += xt_intake_fill_polls(&solo->intake, polls + POLL_KERNEL);
	else if (xt_intake_has_polls(&solo->intake))
		deadline_ns = xt_min(deadline_ns, rested_ns);
	poll(polls, count, xt_poll_timeout_ms(*is_urgent ? 0 : deadline_ns));
	if (polls[POLL_PROGRAMS].revents)
		xt_intake_serve(&solo->intake);
	for (size_t i = POLL_KERNEL; i < count; i++)
		*is_urgent |= polls[i].revents != 0;
}

static void follow(struct solo *solo, struct xt_subject_process *subject, struct pollfd *polls)
{
	struct xt_intake *intake = &solo->intake;
	uint64_t flush_ns = xt_monotonic_ns() + FLUSH_NS;
	uint64_t rested_ns = 0;
	bool is_urgent = false;

	polls[POLL_SIGNALS] = (struct pollfd){ subject->signals, POLLIN };
	while (!polls[POLL_SIGNALS].revents || !xt_subject_has_ended(subject)) {
		wait_for_work(solo, polls, xt_min(flush_ns, xt_intake_due_ns(intake)), rested_ns,
			      &is_urgent);

		uint64_t now_ns = xt_monotonic_ns();
		if (!is_urgent && now_ns < xt_min(flush_ns, xt_intake_due_ns(intake)))
			continue;
		is_urgent = xt_intake_drain(intake, xt_node_time());
		rested_ns = xt_monotonic_ns() + REST_MS * XT_NS_PER_MS;
		if (now_ns < flush_ns)
			continue;
		xt_packer_flush(&intake->packer, xt_node_time());
		flush_ns = now_ns + FLUSH_NS;
	}
}

static int empty_spool(struct solo *solo, struct xt_error *err)
{
	struct xt_spool *spool = &solo->intake.packer.spool;
	struct xt_cursor cursor = XT_CURSOR_AT(0);
	uint8_t *data = malloc(XT_PACKET_MAX_BYTES);
	struct xt_packet packet;
	int result = data ? 0 : XT_FAIL_MEMORY(err);

	while (!result && !(result = xt_spool_peek(spool, &cursor, &packet, err))) {
		result = xt_spool_take(&cursor, &packet, data, err);
		/* The disk need not hold it all twice. */
		xt_packer_forget(&solo->intake.packer, cursor.serial);
		if (!result)
			store_packet(solo, &packet, data, !packet.event_count);
	}
	xt_close(&cursor.fd);
	free(data);
	return result == -ENOENT ? 0 : result;
}

static void summarise(const struct solo *solo)
{
	const struct xt_depot *depot = &solo->depot;
	uint64_t lost = xt_depot_count_discarded(depot);

	xt_note(solo->notes, "recorded", "%s event%s (%s) in %.500s; %s discarded%s%s%s",
		xt_format_count(depot->events).text, depot->events == 1 ? "" : "s",
		xt_format_size(depot->bytes).text, solo->recording.path, xt_format_count(lost).text,
		solo->facts.overwrites ? ", " : "",
		solo->facts.overwrites ? xt_format_count(xt_depot_count_missing(depot)).text : "",
		solo->facts.overwrites ? " overwritten" : "");
	if (solo->intake.packer.is_full)
		xt_note(solo->notes, "max-data", "it reached its limit of %s; raise --max-data",
			xt_format_size(solo->facts.max_bytes).text);
}

static int finish(struct solo *solo, struct xt_error *err)
{
	struct xt_packer *packer = &solo->intake.packer;

	xt_intake_stop(&solo->intake);
	solo->facts.ended_tsc = xt_node_time();
	xt_packer_flush(packer, solo->facts.ended_tsc);
	xt_packer_tell_counts(packer, solo->facts.ended_tsc, true);
	snprintf(solo->facts.ending, sizeof(solo->facts.ending), "stopped");
	solo->facts.is_pulled = true;
	if (empty_spool(solo, err) || update_papers(solo, err) ||
	    xt_depot_commit(&solo->depot, &solo->facts, &solo->papers, err) ||
	    xt_archive_save(&solo->recording, true, err))
		return -EIO;
	summarise(solo);
	if (!solo->has_failed)
		return 0;
	*err = solo->failure;
	xt_error_prefix(err, "some events are counted as lost");
	return -EIO;
}

static int record(struct solo *solo, struct xt_subject_process *subject, struct xt_error *err)
{
	struct pollfd *polls =
		calloc(POLL_KERNEL + xt_intake_most_polls(&solo->intake), sizeof(*polls));
	int result = polls ? prepare(solo, err) : XT_FAIL_MEMORY(err);

	result = result
			 ?: xt_subject_start(subject, solo->options->command,
					     solo->intake.setup.config->sockets, err);
	if (result == 0) {
		follow(solo, subject, polls);
		result = finish(solo, err);
	} else {
		xt_depot_discard(&solo->depot);
	}
	if (solo->spool >= 0)
		unlinkat(solo->recording.folder, SPOOL_NAME, AT_REMOVEDIR);
	if (!subject->pid)
		xt_archive_discard(&solo->recording);
	free(polls);
	return result;
}

static bool has_kernel_probe(const struct xt_solo_options *options)
{
	struct xt_probe probe;
	struct xt_error unused;

	for (size_t i = 0; i < options->probe_count; i++) {
		if (!xt_probe_parse(options->probes[i], &probe, &unused) &&
		    probe.kind < XT_PROBE_EVENT)
			return true;
	}
	return false;
}

static void sweep_sockets(const struct xt_config *config, pid_t pid)
{
	xt_reception_sweep(config->sockets, pid);
	rmdir(config->sockets);
}

static void sweep_all(const struct xt_config *config, pid_t pid)
{
	sweep_sockets(config, pid);
	xt_source_sweep(pid);
}

/* A program that changes its user must still be able to find the socket. */
static int make_sockets_folder(struct xt_config *config, struct xt_error *err)
{
	snprintf(config->sockets, sizeof(config->sockets), "/tmp/xentrail-XXXXXX");
	if (!mkdtemp(config->sockets) || (geteuid() == 0 && chmod(config->sockets, 0755)))
		return XT_FAIL_ERRNO(err, "no-socket", "cannot make a folder in /tmp");
	return 0;
}

int xt_solo_run(const struct xt_solo_options *options, struct xt_config *config,
		const struct xt_notes *notes, int *status, struct xt_error *err)
{
	struct solo solo = { options, notes, .spool = -1 };
	struct xt_subject_process subject;
	struct xt_family family;

	config->is_for_one_program = true;
	xt_subject_prepare(&subject);
	xt_intake_init(&solo.intake, config, *notes);

	int result = xt_family_found(&family, false, err) ?: make_sockets_folder(config, err)
		     ?: xt_family_start_warden(&family, has_kernel_probe(options) ? sweep_all : sweep_sockets, config, err)
		     ?: record(&solo, &subject, err);
	if (subject.status >= 0)
		*status = subject.status;
	xt_intake_release(&solo.intake);
	xt_close(&solo.spool);
	xt_close(&subject.signals);
	xt_papers_release(&solo.papers);
	xt_depot_release(&solo.depot);
	xt_archive_release(&solo.recording);
	xt_family_dissolve(&family);
	return result;
}
