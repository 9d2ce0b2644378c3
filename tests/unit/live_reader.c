/*
 * The live reader with all its threads at work, for ThreadSanitizer: the caller's, the reader's,
 * the printer's and the domain watcher's. This file stands in for Xen, xenstore and the ring
 * client.
 */
#include "dom0/live/live_reader.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "dom0/ringd/ring_client.h"
#include "dom0/session/crash_evidence.h"
#include "dom0/xen/topology.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"
#include "tests/unit/support/live.h"
#include "tests/unit/support/testing.h"

#define UNUSED __attribute__((unused))

enum {
	KHZ = 1000000, /* so a TSC is a time of the monotonic clock */
	CALL = 0x20100d,
	MASK_PV = 0x20f000,
	GUESTS = 8,
	PACKETS = 2000,
	TIMEOUT_MS = 60000,
};

static atomic_uint newest_domain;
static atomic_uint records_made;
static int domains_event_fd;
static uint64_t watermark_tsc;

const struct xt_host *xt_xen_borrow_host(const struct xt_xen *xen UNUSED)
{
	static const struct xt_host host = { 4, 17, .cpu_count = 1, .cpu_khz = KHZ };

	return &host;
}

bool xt_xen_read_host_tsc(struct xt_xen *xen UNUSED, uint64_t *tsc)
{
	*tsc = xt_monotonic_ns();
	return true;
}

int xt_xenstore_list_domain(struct xt_xenstore *store UNUSED, struct xt_xen *xen UNUSED,
			    uint32_t from, struct xt_domain *domain)
{
	*domain = (struct xt_domain){ .id = from };
	return from <= newest_domain ? 0 : -ENOENT;
}

char *xt_xenstore_read(struct xt_xenstore *store UNUSED, const char *path_format, ...)
{
	return strstr(path_format, "/name") ? strdup("guest") : NULL;
}

int xt_xenstore_watch_domains(void)
{
	return dup(domains_event_fd);
}

struct xt_xenstore *xt_xenstore_open(void)
{
	return (struct xt_xenstore *)&domains_event_fd;
}

int xt_ring_client_open(const struct xt_ring_client_options *options UNUSED,
			struct xt_ring_client **out, struct xt_error *err UNUSED)
{
	*out = (struct xt_ring_client *)&watermark_tsc;
	return 0;
}

/* The newest domain runs, and makes a hypercall. */
int xt_ring_client_read(struct xt_ring_client *client UNUSED, xt_window_handler *deliver,
			void *context, struct xt_error *err UNUSED)
{
	uint64_t tsc = xt_monotonic_ns();
	struct made_record run =
		make_change(tsc, (struct xt_vcpu_id){ newest_domain }, XT_RUNNABLE, XT_RUNNING);
	struct made_record call = make_record(tsc, CALL, 0);

	deliver(context, 0, run.words, run.len);
	deliver(context, 0, call.words, call.len);
	records_made++;
	watermark_tsc = tsc + 1;
	return 0;
}

int xt_ring_client_drain(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			 struct xt_error *err)
{
	return xt_ring_client_read(client, deliver, context, err);
}

uint64_t xt_ring_client_watermark(const struct xt_ring_client *client UNUSED)
{
	return watermark_tsc;
}

void xt_ring_client_fill_poll(const struct xt_ring_client *client UNUSED,
			      struct pollfd fds[XT_RING_CLIENT_FDS])
{
	fds[0].fd = fds[1].fd = -1;
}

void xt_ring_client_ask(struct xt_ring_client *client UNUSED)
{
}

void xt_ring_client_close(struct xt_ring_client *client UNUSED)
{
}

void xt_xenstore_find_lasting_uuid(struct xt_xenstore *store UNUSED,
				   struct xt_domain *domain UNUSED)
{
}

void xt_xenstore_close(struct xt_xenstore *store UNUSED)
{
}

/* These are linked, but nothing here leads to them. */
#define UNREACHED(declaration) \
	declaration            \
	{                      \
		abort();       \
	}
UNREACHED(bool xt_domain_is_vcpu_down(struct xt_xen *xen UNUSED, struct xt_vcpu_id who UNUSED))
UNREACHED(struct xt_scheduling xt_domain_read_scheduling(struct xt_xen *xen UNUSED,
							 const struct xt_domain *domain UNUSED))
UNREACHED(uint64_t xt_topology_read_node_affinity(struct xt_xen *xen UNUSED,
						  uint32_t domain UNUSED))
UNREACHED(bool xt_domain_read_affinity(struct xt_xen *xen UNUSED,
				       const struct xt_domain *domain UNUSED,
				       struct xt_affinity *out UNUSED))
UNREACHED(void xt_crash_evidence_watch(struct xt_crash_evidence *evidence UNUSED,
				       const struct xt_crash_evidence_source *source UNUSED))
UNREACHED(void xt_crash_evidence_gather(struct xt_crash_evidence *evidence UNUSED,
					const struct xt_crash_evidence_source *source UNUSED,
					struct xt_kv *item UNUSED))

static int add_node(struct xt_live_reader *reader)
{
	struct xt_buffer xml = describe_sized_event("kprobe.send");
	uint64_t now = xt_monotonic_ns();
	int run = xt_live_reader_add_run(
		reader, &(struct xt_live_node){ "web", 1, NULL, KHZ, xt_buffer_borrow(&xml) });

	xt_live_reader_add_anchor(reader, run, &(struct xt_anchor){ now, now, 1 });
	xt_buffer_release(&xml);
	return run;
}

static size_t count_in(struct xt_buffer *text, const char *word)
{
	size_t count = 0;

	for (size_t at = 0; at + strlen(word) <= text->len; at++)
		count += text->data[at] == (uint8_t)*word &&
			 memcmp(text->data + at, word, strlen(word)) == 0;
	return count;
}

/* Each node's events are sent while the reader works on the last one's, and a domain appears. */
static void send_until_triggered(struct xt_live_reader *reader)
{
	struct xt_trigger trigger;

	for (uint32_t domain = 1; domain <= GUESTS; domain++) {
		int run = add_node(reader);

		newest_domain = domain;
		xt_eventfd_signal(domains_event_fd);
		for (uint64_t i = 0; i < PACKETS; i++) {
			struct xt_buffer packet = make_sized_packet(i, xt_monotonic_ns(), 0);

			xt_live_reader_add_packet(reader, run, xt_buffer_borrow(&packet));
			xt_buffer_release(&packet);
		}
		xt_live_reader_end_run(reader, run);
		xt_sleep_ns(30 * XT_NS_PER_MS);
	}
	/* One long wait would order the two threads, and hide a race over the trigger. */
	for (int ms = 0; !xt_live_reader_take_trigger(reader, &trigger); ms++) {
		require(ms < TIMEOUT_MS);
		poll(&(struct pollfd){ xt_live_reader_event_fd(reader), POLLIN }, 1, 1);
	}
	assert_non_null(strstr(trigger.reason, "pv.hypercall on CPU 0, in d8v0 (guest)"));
}

TEST(every_event_is_printed_once_while_nodes_and_domains_come)
{
	const char *trigger = "domain == 8 && domain ~ \"guest*\"";
	struct heard heard = { 0 };
	struct xt_live_reader_options options = {
		listen_with(&heard),
		.prints = true,
		.triggers = &trigger,
		.trigger_count = 1,
		.xen = (struct xt_xen *)&newest_domain,
		.selection = xt_selection_of_mask(MASK_PV),
	};
	struct xt_live_reader *reader = NULL;
	struct xt_filter_fault fault;
	struct xt_error err;
	int real_stdout = dup(STDOUT_FILENO);
	int file = creat("printed", 0600);

	fflush(stdout);
	require(dup2(file, STDOUT_FILENO) >= 0);
	domains_event_fd = xt_eventfd_create();
	require(xt_live_reader_create(&options, &reader, &err) == 0);
	require(xt_live_reader_start(reader, &fault, &err) == 0);
	send_until_triggered(reader);
	xt_live_reader_stop_xen(reader);
	assert_true(xt_live_reader_destroy(reader));
	require(dup2(real_stdout, STDOUT_FILENO) >= 0);

	struct xt_buffer printed = read_file("printed");
	assert_int_equal(count_in(&printed, "kprobe.send"), GUESTS * PACKETS);
	assert_int_equal(count_in(&printed, "pv.hypercall"), records_made);
	xt_buffer_release(&printed);
	close(real_stdout);
	close(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(every_event_is_printed_once_while_nodes_and_domains_come),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
