/*
 * lab-tbuf: looks at and meddles with Xen's tracing, without any of the collector's code.
 *
 *   mask [MASK]    print or set the event mask
 *   on | off       switch tracing
 *   writing        empty the rings, and print the CPUs that then log anything
 *   rest           wait for the interrupt to be free, and print the mask and who is writing
 *   reset          wait for the interrupt to be free, switch off, and set both masks to all;
 *                  a patched Xen also gets empty rings, and no mode or domains
 *   size PAGES     resize a patched Xen's rings
 *   state          print a patched Xen's mode, pages, event mask and CPU mask
 *   cpus MASK      set the CPU mask
 *   spoil CPU      give a ring an impossible consumer index
 *   overfill CPU   give it indices that are in range, but further apart than its size
 *   kick CPU       run on CPU: spoil its ring just before Xen sends an IPI under its tasklet lock
 *   race SECONDS   keep writing both kinds and sound ones, and switching on in each mode
 *   steal SECONDS  take records as a second reader would, without the interrupt
 *   scribble SECONDS  write indices and records at random under a patched Xen, in both modes
 *   hold           bind VIRQ_TBUF, as xenmon's daemon does, until it is killed
 */
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xencall.h>
#include <xenctrl.h>
#include <xenevtchn.h>
#include <xenforeignmemory.h>

#include "common.h"
#include "formats/xentrace/patches.h"

enum {
	PAGE_BYTES = 4096,
	MAX_CPUS = 8,
	ALL_EVENTS = 0x0ffff000,
};

struct ring {
	volatile uint32_t cons;
	volatile uint32_t prod;
};

struct rings {
	struct ring *of_cpu[MAX_CPUS]; /* NULL without a buffer */
	uint32_t data_bytes;
};

static struct xen_sysctl_tbuf_op control(xc_interface *xen, uint32_t command)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_tbuf_op, .u.tbuf_op.cmd = command };

	if (xc_sysctl(xen, &request))
		die("tbuf_op");
	return request.u.tbuf_op;
}

/* False if Xen refuses, as a stock one does. */
static bool try_patched(xc_interface *xen, uint32_t command, uint32_t size)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_tbuf_op,
				      .u.tbuf_op = { .cmd = command, .size = size } };

	return xc_sysctl(xen, &request) == 0;
}

static void print_state(xc_interface *xen)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_tbuf_op,
				      .u.tbuf_op.cmd = XT_TBUF_GET_STATE };
	struct xen_sysctl_tbuf_op *state = &request.u.tbuf_op;
	uint8_t *cpus = xencall_alloc_buffer(xc_interface_xcall_handle(xen), 1);

	set_xen_guest_handle_raw(state->cpu_mask.bitmap, cpus);
	state->cpu_mask.nr_bits = MAX_CPUS;
	if (!cpus || xc_sysctl(xen, &request))
		die("get_state");
	printf("%u %u %u %u\n", (unsigned int)state->buffer_mfn, state->size, state->evt_mask,
	       *cpus & ((1U << xc_get_max_cpus(xen)) - 1));
}

static void *map_page(xc_interface *xen, xen_pfn_t frame, int protection)
{
	void *page = xenforeignmemory_map(xc_interface_fmem_handle(xen), DOMID_XEN, protection, 1,
					  &frame, NULL);

	if (!page)
		die("map");
	return page;
}

static struct rings map_rings(xc_interface *xen)
{
	xen_pfn_t table_frame = control(xen, XEN_SYSCTL_TBUFOP_get_info).buffer_mfn;
	struct rings rings = { 0 };

	if (!table_frame)
		return rings;

	const uint16_t *table = map_page(xen, table_frame, PROT_READ);
	rings.data_bytes = table[0] * PAGE_BYTES - sizeof(struct ring);
	for (int cpu = 0; cpu < xc_get_max_cpus(xen) && cpu < MAX_CPUS; cpu++) {
		size_t at = table[1 + cpu] * sizeof(uint32_t);
		const uint32_t *frames = map_page(xen, table_frame + at / PAGE_BYTES, PROT_READ);

		if (at)
			rings.of_cpu[cpu] =
				map_page(xen, frames[at % PAGE_BYTES / 4], PROT_READ | PROT_WRITE);
	}
	return rings;
}

static void empty(const struct rings *rings)
{
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (rings->of_cpu[cpu])
			rings->of_cpu[cpu]->cons = rings->of_cpu[cpu]->prod;
	}
}

/* Running on each of dom0's vCPUs in turn makes Xen switch, on whichever CPUs it picks. */
static void stir(void)
{
	for (int step = 0; step < 24; step++) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(step % sysconf(_SC_NPROCESSORS_ONLN), &one);
		sched_setaffinity(0, sizeof(one), &one);
		usleep(2000);
	}
}

static void print_writing(xc_interface *xen, const struct rings *rings)
{
	uint32_t mask = control(xen, XEN_SYSCTL_TBUFOP_get_info).evt_mask;

	xc_tbuf_set_evt_mask(xen, ALL_EVENTS);
	empty(rings);
	stir();
	xc_tbuf_set_evt_mask(xen, mask);
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (rings->of_cpu[cpu] && rings->of_cpu[cpu]->prod != rings->of_cpu[cpu]->cons)
			printf("%d\n", cpu);
	}
}

static void bind_interrupt(void)
{
	xenevtchn_handle *events = xenevtchn_open(NULL, 0);
	double deadline = seconds_now() + 10;

	while (!events || xenevtchn_bind_virq(events, VIRQ_TBUF) < 0) {
		if (seconds_now() > deadline)
			die("VIRQ_TBUF");
		usleep(20000);
	}
}

static void print_at_rest(xc_interface *xen, const struct rings *rings)
{
	bind_interrupt();
	printf("0x%x\n", control(xen, XEN_SYSCTL_TBUFOP_get_info).evt_mask);
	print_writing(xen, rings);
}

static void zero(const struct rings *rings)
{
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (rings->of_cpu[cpu])
			*rings->of_cpu[cpu] = (struct ring){ 0 };
	}
}

static void reset_patched(xc_interface *xen, const struct rings *rings)
{
	control(xen, XT_TBUF_SET_DOMAINS);
	if (!rings->data_bytes)
		return;
	zero(rings);
	/* Enabling clears the modes, and disabling brings out any count that was waiting. */
	xc_tbuf_set_evt_mask(xen, 0);
	control(xen, XEN_SYSCTL_TBUFOP_enable);
	control(xen, XEN_SYSCTL_TBUFOP_disable);
	zero(rings);
}

static void overfill(const struct rings *rings, struct ring *ring)
{
	uint32_t limit = 2 * rings->data_bytes;
	uint32_t ahead = ring->prod + rings->data_bytes / 8 * 4;

	ring->cons = ahead < limit ? ahead : ahead - limit;
}

/* Xen takes this request to CPU 0, by a tasklet, before it finds that CPU online. */
static void spoil_before_kick(xc_interface *xen, const struct rings *rings, struct ring *ring)
{
	for (int turn = 0; turn < 50; turn++) {
		zero(rings);
		control(xen, XEN_SYSCTL_TBUFOP_enable);
		ring->cons = 1;
		xc_cpu_online(xen, 0);
	}
}

static void race(xc_interface *xen, const struct rings *rings, double seconds)
{
	double end = seconds_now() + seconds;

	for (uint32_t turn = 0; seconds_now() < end; turn++) {
		zero(rings);
		if (!try_patched(xen, XT_TBUF_START, turn % 2 ? XT_TBUF_MODE_OVERWRITE : 0))
			die("start");
		for (uint32_t step = 0; step < 20000; step++) {
			struct ring *ring = rings->of_cpu[step % 2];
			uint32_t limit = 2 * rings->data_bytes;

			/* Mostly sound, so that Xen meets the bad ones in mid-record. */
			if (step % 997 == 0 && turn % 3 == 0)
				ring->prod = step * 2654435761U;
			else if (step % 997 == 0 && turn % 3 == 1)
				overfill(rings, ring);
			ring->cons = (ring->prod + rings->data_bytes + step % 64 * 4) % limit;
		}
	}
}

static void reset(xc_interface *xen, const struct rings *rings)
{
	bind_interrupt();
	control(xen, XEN_SYSCTL_TBUFOP_disable);
	if (try_patched(xen, XT_TBUF_GET_FEATURES, 0))
		reset_patched(xen, rings);
	xc_tbuf_set_evt_mask(xen, ALL_EVENTS);
	xc_tbuf_set_cpu_mask(xen, (uint8_t[MAX_CPUS]){ UINT8_MAX });
}

/* Most indices are each in range, so that Xen goes on to use them. */
static void scribble_on(struct ring *ring, uint32_t data_bytes)
{
	uint32_t index = random() % 1000 ? random() % (2 * data_bytes) & ~3U : random();
	uint32_t *words = (uint32_t *)ring;

	words[random() % (PAGE_BYTES / 4)] = random() << 1;
	ring->prod = index;
	ring->cons = random() % 8 ? (index + data_bytes + random() % 64 * 4) % (2 * data_bytes)
				  : random() % (2 * data_bytes) & ~3U;
}

static void scribble(xc_interface *xen, const struct rings *rings, long seconds)
{
	for (double end = seconds_now() + (double)seconds; seconds_now() < end;) {
		struct xen_sysctl start = { .cmd = XEN_SYSCTL_tbuf_op };

		start.u.tbuf_op.cmd = XT_TBUF_START;
		start.u.tbuf_op.size = random() % 2 ? XT_TBUF_MODE_OVERWRITE : 0;
		if (xc_sysctl(xen, &start))
			die("start");
		for (int turn = 0; turn < 1000; turn++) {
			if (rings->of_cpu[turn % MAX_CPUS])
				scribble_on(rings->of_cpu[turn % MAX_CPUS], rings->data_bytes);
		}
	}
	control(xen, XEN_SYSCTL_TBUFOP_disable);
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (rings->of_cpu[cpu])
			*rings->of_cpu[cpu] = (struct ring){ 0 };
	}
}

static void hold_interrupt(void)
{
	bind_interrupt();
	puts("holding");
	fflush(stdout);
	pause();
}

static void obey_with_number(xc_interface *xen, const struct rings *rings, const char *verb,
			     long value)
{
	if (strcmp(verb, "mask") == 0) {
		xc_tbuf_set_evt_mask(xen, value);
	} else if (strcmp(verb, "spoil") == 0 && value < MAX_CPUS && rings->of_cpu[value]) {
		rings->of_cpu[value]->cons = 2 * rings->data_bytes + 2;
	} else if (strcmp(verb, "overfill") == 0 && value < MAX_CPUS && rings->of_cpu[value]) {
		overfill(rings, rings->of_cpu[value]);
	} else if (strcmp(verb, "kick") == 0 && value < MAX_CPUS && rings->of_cpu[value]) {
		spoil_before_kick(xen, rings, rings->of_cpu[value]);
	} else if (strcmp(verb, "race") == 0 && rings->of_cpu[0] && rings->of_cpu[1]) {
		race(xen, rings, (double)value);
	} else if (strcmp(verb, "cpus") == 0) {
		xc_tbuf_set_cpu_mask(xen, (uint8_t[MAX_CPUS]){ value });
	} else if (strcmp(verb, "steal") == 0) {
		for (double end = seconds_now() + (double)value; seconds_now() < end; usleep(20000))
			empty(rings);
	} else if (strcmp(verb, "scribble") == 0) {
		scribble(xen, rings, value);
	} else {
		die_of_usage("VERB [NUMBER]");
	}
}

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);
	const char *verb = argc > 1 ? argv[1] : "";

	if (!xen)
		die("Xen");

	/* Xen cannot resize what is mapped. */
	if (argc == 3 && strcmp(verb, "size") == 0) {
		if (!try_patched(xen, XT_TBUF_RESIZE, number(argv[2])))
			die("resize");
		return 0;
	}

	struct rings rings = map_rings(xen);
	if (argc == 3)
		obey_with_number(xen, &rings, verb, number(argv[2]));
	else if (strcmp(verb, "mask") == 0)
		printf("0x%x\n", control(xen, XEN_SYSCTL_TBUFOP_get_info).evt_mask);
	else if (strcmp(verb, "on") == 0)
		control(xen, XEN_SYSCTL_TBUFOP_enable);
	else if (strcmp(verb, "off") == 0)
		control(xen, XEN_SYSCTL_TBUFOP_disable);
	else if (strcmp(verb, "writing") == 0)
		print_writing(xen, &rings);
	else if (strcmp(verb, "rest") == 0)
		print_at_rest(xen, &rings);
	else if (strcmp(verb, "reset") == 0)
		reset(xen, &rings);
	else if (strcmp(verb, "state") == 0)
		print_state(xen);
	else if (strcmp(verb, "hold") == 0)
		hold_interrupt();
	else
		die_of_usage("VERB [NUMBER]");
	return 0;
}
