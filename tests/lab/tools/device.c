/*
 * lab-device DOMAIN: the device model of a paused guest from puppet.py, which it unpauses.
 *
 * It prints each access as "TYPE IS_READ SIZE ADDRESS DATA TSC", and ends after one to LAST_PORT.
 */
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>
#include <xenctrl.h>
#include <xendevicemodel.h>
#include <xenevtchn.h>
#include <xenforeignmemory.h>

#include <xen/hvm/ioreq.h>

#include "domctl.h"

/* puppet.S has these too. */
#define FIRST_PORT 0x5000
#define LAST_PORT 0x50ff
#define FIRST_ADDRESS 0xe0000000
#define LAST_ADDRESS 0xe0000fff

/* The TSC is read this far from both ends of the wait, as CPUs' counters differ a little. */
enum {
	MARGIN_US = 500
};

static volatile struct ioreq *claim_ranges(domid_t domain)
{
	xendevicemodel_handle *model = xendevicemodel_open(NULL, 0);
	xenforeignmemory_handle *memory = xenforeignmemory_open(NULL, 0);
	ioservid_t server;
	void *page = NULL;

	if (!model || !memory ||
	    xendevicemodel_create_ioreq_server(model, domain, HVM_IOREQSRV_BUFIOREQ_OFF, &server))
		die("creating a server");
	if (!xenforeignmemory_map_resource(memory, domain, XENMEM_resource_ioreq_server, server,
					   XENMEM_resource_ioreq_server_frame_ioreq(0), 1, &page,
					   PROT_READ | PROT_WRITE, 0))
		die("mapping the requests");
	if (xendevicemodel_map_io_range_to_ioreq_server(model, domain, server, false, FIRST_PORT,
							LAST_PORT) ||
	    xendevicemodel_map_io_range_to_ioreq_server(model, domain, server, true, FIRST_ADDRESS,
							LAST_ADDRESS) ||
	    xendevicemodel_set_ioreq_server_state(model, domain, server, true))
		die("claiming the ranges");
	return page;
}

static void await_request(xenevtchn_handle *events, volatile struct ioreq *request)
{
	while (request->state != STATE_IOREQ_READY) {
		int port = xenevtchn_pending(events);

		if (port < 0 || xenevtchn_unmask(events, port))
			die("waiting for a request");
	}
	atomic_thread_fence(memory_order_acquire);
	request->state = STATE_IOREQ_INPROCESS;
}

static void answer(volatile struct ioreq *request)
{
	if (request->dir == IOREQ_READ)
		request->data = 0;
	usleep(MARGIN_US);
	printf("%d %d %u %lu %lu %llu\n", request->type, request->dir, request->size, request->addr,
	       request->data, __rdtsc());
	usleep(MARGIN_US);
	atomic_thread_fence(memory_order_release);
	request->state = STATE_IORESP_READY;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		die_of_usage("DOMAIN");

	domid_t domain = number(argv[1]);
	volatile struct ioreq *request = claim_ranges(domain);
	xenevtchn_handle *events = xenevtchn_open(NULL, 0);
	int port = events ? xenevtchn_bind_interdomain(events, domain, request->vp_eport) : -1;

	if (port < 0)
		die("binding the guest's port");
	send_domctl(domain, XEN_DOMCTL_unpausedomain);
	for (bool is_last = false; !is_last;) {
		await_request(events, request);
		is_last = request->addr == LAST_PORT;
		answer(request);
		if (xenevtchn_notify(events, port))
			die("answering");
	}
	return 0;
}
