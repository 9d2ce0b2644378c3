/* Choosing records by domain in dom0, by the rule of the patched Xen. */
#include "dom0/collect/domain_filter.h"

#include "dom0/collect/client_filter.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"
#include "tests/unit/support/testing.h"

enum {
	WEB = 3,
	OTHER = 4,
	PAGE_FAULT = 0x201004,
};

#define PAIR(low, high) ((uint32_t)(high) << 16 | (low))
#define TIMED(event, words, tsc) XT_HEADER_HAS_TSC | (words) << 28 | (event), tsc, 0
#define RUNS(domain, tsc) TIMED(XT_EVENT_RUNSTATE | XT_RUNNABLE << 8, 1, tsc), PAIR(0, domain)
#define CHANGE(domain, vcpu, from, to) \
	TIMED(XT_EVENT_RUNSTATE | (from) << 8 | (to) << 4, 1, 1), PAIR(vcpu, domain)
#define STOPS(domain, vcpu) CHANGE(domain, vcpu, XT_RUNNING, XT_RUNNABLE)
#define STARTS(domain, vcpu) CHANGE(domain, vcpu, XT_RUNNABLE, XT_RUNNING)
#define GOES_ON(domain, vcpu) TIMED(XT_EVENT_STILL_RUNNING, 1, 1), PAIR(vcpu, domain)
#define KEEPS(filter, cpu, ...) \
	xt_domain_filter_keeps(filter, cpu, (const uint32_t[10]){ __VA_ARGS__ })

static const struct xt_domain_set only_web = { 1, { WEB } };

static struct xt_domain_filter *choose_web(void)
{
	struct xt_domain_filter *filter = xt_domain_filter_create(2);

	require(filter);
	xt_domain_filter_choose(filter, &only_web);
	return filter;
}

TEST(a_record_belongs_to_whoever_runs_on_its_cpu)
{
	struct xt_domain_filter *filter = choose_web();

	assert_true(KEEPS(filter, 0, PAGE_FAULT));
	assert_true(KEEPS(filter, 0, RUNS(OTHER, 1)));
	assert_true(KEEPS(filter, 1, RUNS(WEB, 1)));
	assert_false(KEEPS(filter, 0, PAGE_FAULT));
	assert_true(KEEPS(filter, 1, PAGE_FAULT));

	/* Waking is not running. */
	assert_true(KEEPS(filter, 0, TIMED(0x21211, 1, 2), PAIR(0, WEB)));
	assert_false(KEEPS(filter, 0, PAGE_FAULT));
	assert_true(KEEPS(filter, 0, TIMED(XT_EVENT_LOST, 4, 3), 9, PAIR(WEB, 0)));
	assert_true(KEEPS(filter, 0, PAGE_FAULT));

	xt_domain_filter_choose(filter, &(struct xt_domain_set){ 0 });
	assert_false(KEEPS(filter, 0, PAGE_FAULT));
	free(filter);
}

TEST(a_state_record_speaks_only_for_a_cpu_that_has_not)
{
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 0, RUNS(WEB, 1));
	for (uint32_t cpu = 0; cpu < 3; cpu++)
		assert_true(KEEPS(filter, 0, TIMED(XT_EVENT_VCPU_STATE, 2, 2), PAIR(0, OTHER),
				  PAIR(XT_RUNNING, cpu)));
	assert_true(KEEPS(filter, 0, PAGE_FAULT));
	assert_false(KEEPS(filter, 1, PAGE_FAULT));
	free(filter);
}

TEST(what_concerns_the_host_is_always_kept)
{
	const uint32_t kept[] = {
		0x1f004, 0x28004, 0x41001, 0x42003, 0x801001, 0x802008, 0x804003
	};
	const uint32_t dropped[] = { 0x81001, 0x10f001, 0x40f001, 0x804001, 0x804002, 0x800f001 };
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 0, RUNS(OTHER, 1));
	for (size_t i = 0; i < XT_COUNT(kept); i++)
		assert_true(KEEPS(filter, 0, kept[i]));
	for (size_t i = 0; i < XT_COUNT(dropped); i++)
		assert_false(KEEPS(filter, 0, dropped[i]));
	free(filter);
}

TEST(channels_and_grants_go_by_their_parties)
{
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 0, RUNS(OTHER, 1));
	assert_true(KEEPS(filter, 0, TIMED(0x808001, 4, 2), PAIR(0, OTHER), 7, PAIR(0, WEB), 8));
	assert_true(KEEPS(filter, 0, TIMED(0x808002, 4, 2), PAIR(0, OTHER), 7, PAIR(WEB, 3), 8));
	assert_true(KEEPS(filter, 0, TIMED(0x10f041, 4, 2), PAIR(OTHER, WEB)));
	assert_true(KEEPS(filter, 0, TIMED(0x10f043, 5, 2), PAIR(0, OTHER), PAIR(WEB, 0)));

	/* Neither a vCPU nor a port with the same number counts, nor what follows a short record.
	 */
	KEEPS(filter, 0, STOPS(OTHER, 0));
	KEEPS(filter, 0, RUNS(WEB, 3));
	assert_false(KEEPS(filter, 0, TIMED(0x808001, 4, 4), PAIR(WEB, 0), WEB, PAIR(WEB, 0), WEB));
	assert_false(KEEPS(filter, 0, TIMED(0x808001, 1, 4), PAIR(0, 0), 7, PAIR(0, WEB)));
	assert_false(KEEPS(filter, 0, TIMED(0x048001, 3, 4), PAIR(0, OTHER)));
	free(filter);
}

/* In these, CPUs 0 and 1 are one core, and the records are in the order of sched_switch_units(). */
TEST(a_cpu_that_logs_two_switches_at_once_ends_the_dropping)
{
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 1, GOES_ON(OTHER, 1));
	KEEPS(filter, 0, STOPS(OTHER, 0));
	KEEPS(filter, 0, STARTS(WEB, 0));
	KEEPS(filter, 0, STOPS(OTHER, 1));
	KEEPS(filter, 0, STARTS(WEB, 1));
	assert_true(KEEPS(filter, 1, PAGE_FAULT));

	KEEPS(filter, 1, STOPS(WEB, 0));
	KEEPS(filter, 1, STARTS(OTHER, 0));
	KEEPS(filter, 1, STOPS(WEB, 1));
	KEEPS(filter, 1, STARTS(XT_DOMAIN_IDLE, 1));
	xt_domain_filter_forget(filter, 1);
	KEEPS(filter, 1, GOES_ON(XT_DOMAIN_IDLE, 1));
	assert_true(KEEPS(filter, 1, PAGE_FAULT));
	assert_false(KEEPS(filter, 1, TIMED(0x048001, 3, 4), PAIR(0, OTHER)));
	free(filter);
}

TEST(so_does_one_that_logs_for_its_siblings_idle_vcpu)
{
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 0, GOES_ON(XT_DOMAIN_IDLE, 0));
	KEEPS(filter, 1, STOPS(XT_DOMAIN_IDLE, 0));
	KEEPS(filter, 1, STARTS(WEB, 0));
	assert_true(KEEPS(filter, 0, PAGE_FAULT));
	free(filter);
}

TEST(plain_switches_wakes_and_losses_are_not_core_scheduling)
{
	struct xt_domain_filter *filter = choose_web();

	KEEPS(filter, 1, STOPS(XT_DOMAIN_IDLE, 1));
	KEEPS(filter, 1, STARTS(WEB, 2));
	KEEPS(filter, 1, CHANGE(OTHER, 0, XT_BLOCKED, XT_RUNNABLE));
	KEEPS(filter, 1, GOES_ON(WEB, 2));
	KEEPS(filter, 1, TIMED(XT_EVENT_LOST, 4, 3), 9, PAIR(WEB, 2));
	KEEPS(filter, 1, STARTS(OTHER, 0));
	xt_domain_filter_forget(filter, 1);
	KEEPS(filter, 1, STOPS(OTHER, 1));
	KEEPS(filter, 1, STARTS(OTHER, 2));
	assert_false(KEEPS(filter, 1, PAGE_FAULT));
	free(filter);
}

static void push(struct xt_client_filter *filter, uint32_t cpu, const uint32_t *records, size_t len)
{
	struct xt_window window = { .cpu = cpu, .records = records };

	window.len = xt_counts_records(records, len, &window.tally, &window.events);
	xt_client_filter_begin_round(filter, 1);
	xt_client_filter_push(filter, &window);
}

static void expect_window(struct xt_shm_ring *queue, uint32_t cpu, const uint32_t *records,
			  size_t len)
{
	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(queue);
	const struct xt_entry *entry = NULL;

	require(xt_shm_ring_next(queue, &cursor, &entry) == 1);
	assert_int_equal(entry->window[1], cpu);
	assert_int_equal(entry->window[2], len);
	assert_memory_equal(entry->window + 3, records, len);
	xt_shm_ring_release(queue, cursor.at);
}

TEST(a_filter_learns_from_runstates_that_it_does_not_keep)
{
	const uint32_t written[] = { RUNS(OTHER, 10), TIMED(PAGE_FAULT, 0, 11), RUNS(WEB, 12),
				     PAGE_FAULT };
	const uint32_t wanted[] = { TIMED(PAGE_FAULT, 0, 12) };
	struct xt_cpuset cpus = xt_cpuset_first(2);
	struct xt_shm_ring queue;
	struct xt_error err;

	require(xt_shm_ring_create_queue(&queue, 4096, 2, &err) == 0);
	struct xt_client_filter *filter =
		xt_client_filter_create(&queue, xt_selection_of_mask(0x20f000), &cpus);
	require(filter && xt_client_filter_choose_domains(filter, &only_web) == 0);
	push(filter, 1, written, sizeof(written));
	expect_window(&queue, 1, wanted, sizeof(wanted));
	xt_client_filter_destroy(filter);
	xt_shm_ring_close(&queue);
}

/* The ring that says so is read after the one in which the chosen guest has already run. */
TEST(a_filter_that_expects_core_scheduling_keeps_what_a_sibling_switched_to)
{
	const uint32_t written[] = { GOES_ON(OTHER, 0), TIMED(PAGE_FAULT, 0, 12) };
	const uint32_t wanted[] = { TIMED(PAGE_FAULT, 0, 12) };
	struct xt_cpuset cpus = xt_cpuset_first(2);
	struct xt_shm_ring queue;
	struct xt_error err;

	require(xt_shm_ring_create_queue(&queue, 4096, 2, &err) == 0);
	struct xt_client_filter *filter =
		xt_client_filter_create(&queue, xt_selection_of_mask(0x20f000), &cpus);
	require(filter && xt_client_filter_choose_domains(filter, &only_web) == 0);
	xt_client_filter_expect_core_scheduling(filter);
	require(xt_client_filter_choose_domains(filter, &only_web) == 0);
	push(filter, 0, written, sizeof(written));
	expect_window(&queue, 0, wanted, sizeof(wanted));
	xt_client_filter_destroy(filter);
	xt_shm_ring_close(&queue);
}

TEST(states_from_an_unwanted_cpu_go_before_a_wanted_one)
{
	const uint32_t asking[] = { RUNS(0, 19), TIMED(XT_EVENT_VCPU_STATE, 2, 20), PAIR(0, WEB),
				    2 };
	const uint32_t own[] = { RUNS(WEB, 15) };
	const uint32_t moved[] = { TIMED(XT_EVENT_VCPU_STATE, 2, 15), PAIR(0, WEB), 2 };
	struct xt_cpuset cpus = { { 1 << 1 } };
	struct xt_shm_ring queue;
	struct xt_error err;

	require(xt_shm_ring_create_queue(&queue, 4096, 2, &err) == 0);
	struct xt_client_filter *filter =
		xt_client_filter_create(&queue, xt_selection_of_mask(XT_MASK_ALL), &cpus);
	require(filter);
	xt_client_filter_expect_states(filter, true);
	push(filter, 0, asking, sizeof(asking));
	push(filter, 1, own, sizeof(own));
	expect_window(&queue, 1, moved, sizeof(moved));
	expect_window(&queue, 1, own, sizeof(own));
	xt_client_filter_destroy(filter);
	xt_shm_ring_close(&queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_belongs_to_whoever_runs_on_its_cpu),
		cmocka_unit_test(a_state_record_speaks_only_for_a_cpu_that_has_not),
		cmocka_unit_test(what_concerns_the_host_is_always_kept),
		cmocka_unit_test(channels_and_grants_go_by_their_parties),
		cmocka_unit_test(a_filter_learns_from_runstates_that_it_does_not_keep),
		cmocka_unit_test(a_cpu_that_logs_two_switches_at_once_ends_the_dropping),
		cmocka_unit_test(so_does_one_that_logs_for_its_siblings_idle_vcpu),
		cmocka_unit_test(plain_switches_wakes_and_losses_are_not_core_scheduling),
		cmocka_unit_test(
			a_filter_that_expects_core_scheduling_keeps_what_a_sibling_switched_to),
		cmocka_unit_test(states_from_an_unwanted_cpu_go_before_a_wanted_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
