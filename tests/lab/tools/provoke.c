/*
 * lab-provoke: does a known number of the things that xen-patches traces.
 *
 *   listen PEER COUNT         offer an event channel, and answer so many events
 *   ring PEER PORT COUNT      bind to that channel, and send so many, each after the last answer
 *   lend PEER                 grant two pages, until the peer has written to the first byte
 *   borrow PEER A B COUNT     map, unmap and copy those grants, and fail to use one that is none
 *   scribble PEER             grant a page, and keep filling it with random bytes
 *   call OP ARGUMENT COUNT    make a hypercall, and print each result
 *   yield COUNT               make one multicall of so many yields, and print where each is
 *   pause DOMAIN COUNT        pause so many times over, and then unpause as often
 *   shutdown DOMAIN REASON    shut a domain down, as the toolstack
 *   control COMMAND SIZE      give a command of XEN_SYSCTL_tbuf_op, and print the size it returns
 */
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>
#include <xencall.h>
#include <xenctrl.h>
#include <xenevtchn.h>
#include <xengnttab.h>

#include "domctl.h"

enum {
	PAGE_BYTES = 4096,
	MAX_NUMBERS = 4,
	NO_GRANT = 0xfffff,
	BINDING_EVENT_MS = 200,
};

static void *need(void *handle, const char *what)
{
	if (!handle)
		die(what);
	return handle;
}

static xc_interface *open_xen(void)
{
	return need(xc_interface_open(NULL, NULL, 0), "Xen");
}

static void await_event(xenevtchn_handle *events)
{
	int port = xenevtchn_pending(events);

	if (port < 0 || xenevtchn_unmask(events, port))
		die("waiting for an event");
}

static void send_event(xenevtchn_handle *events, int port)
{
	if (xenevtchn_notify(events, port))
		die("sending an event");
}

static void listen_to(const long *numbers)
{
	xenevtchn_handle *events = need(xenevtchn_open(NULL, 0), "evtchn");
	int port = xenevtchn_bind_unbound_port(events, numbers[0]);
	xc_evtchn_status_t status = { .dom = DOMID_SELF, .port = port };

	if (port < 0 || xc_evtchn_status(open_xen(), &status))
		die("offering a port");
	printf("port %d on vCPU %u\n", port, status.vcpu);
	fflush(stdout);
	for (long i = 0; i < numbers[1]; i++) {
		await_event(events);
		send_event(events, port);
	}
}

static void ring(const long *numbers)
{
	xenevtchn_handle *events = need(xenevtchn_open(NULL, 0), "evtchn");
	int port = xenevtchn_bind_interdomain(events, numbers[0], numbers[1]);

	if (port < 0)
		die("binding");
	printf("port %d\n", port);
	/* Binding delivers an event, which is no answer. */
	if (poll(&(struct pollfd){ xenevtchn_fd(events), POLLIN, 0 }, 1, BINDING_EVENT_MS) > 0)
		await_event(events);
	for (long i = 0; i < numbers[2]; i++) {
		send_event(events, port);
		await_event(events);
	}
}

static void lend(const long *numbers)
{
	xengntshr_handle *sharing = need(xengntshr_open(NULL, 0), "gntalloc");
	uint32_t refs[2];
	const volatile char *pages =
		need(xengntshr_share_pages(sharing, numbers[0], 2, refs, true), "granting");

	printf("refs %u %u\n", refs[0], refs[1]);
	fflush(stdout);
	while (!pages[0])
		usleep(20000);
}

static bool map_and_unmap(xengnttab_handle *grants, uint32_t peer, uint32_t ref, int protection)
{
	void *page = xengnttab_map_grant_ref(grants, peer, ref, protection);

	return page && xengnttab_unmap(grants, page, 1) == 0;
}

static bool copy(xengnttab_handle *grants, union xengnttab_copy_ptr from,
		 union xengnttab_copy_ptr to, uint16_t flags, uint16_t len)
{
	xengnttab_grant_copy_segment_t segment = { from, to, len, flags, GNTST_okay };

	return xengnttab_grant_copy(grants, 1, &segment) == 0 && segment.status == GNTST_okay;
}

static void borrow(const long *numbers)
{
	/* The kernel would split a copy that crosses a page. */
	static _Alignas(PAGE_BYTES) char bytes[PAGE_BYTES];
	xengnttab_handle *grants = need(xengnttab_open(NULL, 0), "gntdev");
	uint16_t peer = numbers[0];
	union xengnttab_copy_ptr local = { .virt = bytes };
	union xengnttab_copy_ptr first = { .foreign = { numbers[1], 0, peer } };
	union xengnttab_copy_ptr second = { .foreign = { numbers[2], 0, peer } };
	union xengnttab_copy_ptr none = { .foreign = { NO_GRANT, 0, peer } };

	for (long i = 0; i < numbers[3]; i++) {
		if (!map_and_unmap(grants, peer, first.foreign.ref, PROT_READ | PROT_WRITE) ||
		    !map_and_unmap(grants, peer, second.foreign.ref, PROT_READ) ||
		    !copy(grants, first, local, GNTCOPY_source_gref, 100) ||
		    !copy(grants, local, second, GNTCOPY_dest_gref, 200) ||
		    !copy(grants, first, second, GNTCOPY_source_gref | GNTCOPY_dest_gref, 4096))
			die("using a grant");
	}
	if (map_and_unmap(grants, peer, NO_GRANT, PROT_READ) ||
	    copy(grants, none, local, GNTCOPY_source_gref, 100))
		die("a grant that is none could be used");
	bytes[0] = 1;
	if (!copy(grants, local, first, GNTCOPY_dest_gref, 1))
		die("releasing the lender");
}

static void call(const long *numbers)
{
	xencall_handle *xen = need(xencall_open(NULL, 0), "Xen");

	for (long i = 0; i < numbers[2]; i++) {
		int result = xencall2(xen, numbers[0], numbers[1], 0);

		printf("%d\n", result < 0 ? -errno : result);
	}
}

static void yield(const long *numbers)
{
	xencall_handle *xen = need(xencall_open(NULL, 0), "Xen");
	multicall_entry_t *calls =
		need(xencall_alloc_buffer(xen, numbers[0] * sizeof(*calls)), "a buffer");

	for (long i = 0; i < numbers[0]; i++) {
		calls[i] = (multicall_entry_t){ __HYPERVISOR_sched_op, 0, { SCHEDOP_yield } };
		printf("%u\n", (uint32_t)(uintptr_t)&calls[i]);
	}
	if (xencall2(xen, __HYPERVISOR_multicall, (uintptr_t)calls, numbers[0]))
		die("multicall");
}

static void scribble(const long *numbers)
{
	uint32_t ref = 0;
	void *page = need(xengntshr_share_pages(need(xengntshr_open(NULL, 0), "gntalloc"),
						numbers[0], 1, &ref, 1),
			  "a page");

	printf("ref %u\n", ref);
	fflush(stdout);
	while (getrandom(page, PAGE_BYTES, 0) > 0)
		usleep(10 * 1000);
	die("getrandom");
}

static void pause_domain(const long *numbers)
{
	for (long i = 0; i < 2 * numbers[1]; i++)
		send_domctl(numbers[0],
			    i < numbers[1] ? XEN_DOMCTL_pausedomain : XEN_DOMCTL_unpausedomain);
}

static void shut_down(const long *numbers)
{
	if (xc_domain_shutdown(open_xen(), numbers[0], (int)numbers[1]))
		die("shutdown");
}

static void control(const long *numbers)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_tbuf_op,
				      .u.tbuf_op = { .cmd = numbers[0], .size = numbers[1] } };

	if (xc_sysctl(open_xen(), &request))
		die("tbuf_op");
	printf("%u\n", request.u.tbuf_op.size);
}

static const struct {
	const char *name;
	int number_count;
	void (*obey)(const long *numbers);
} verbs[] = {
	{ "scribble", 1, scribble }, { "listen", 2, listen_to },   { "ring", 3, ring },
	{ "lend", 1, lend },	     { "borrow", 4, borrow },	   { "call", 3, call },
	{ "yield", 1, yield },	     { "pause", 2, pause_domain }, { "shutdown", 2, shut_down },
	{ "control", 2, control },
};

int main(int argc, char **argv)
{
	long numbers[MAX_NUMBERS] = { 0 };

	for (int i = 2; i < argc && i - 2 < MAX_NUMBERS; i++)
		numbers[i - 2] = number(argv[i]);
	for (size_t i = 0; i < sizeof(verbs) / sizeof(verbs[0]); i++) {
		if (argc - 2 == verbs[i].number_count && strcmp(argv[1], verbs[i].name) == 0) {
			verbs[i].obey(numbers);
			return 0;
		}
	}
	die_of_usage("VERB NUMBER...");
}
