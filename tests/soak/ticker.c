/*
 * lab-ticker FIRST FILE [xen]: numbered events for ever, which are the soak's ground truth
 *
 * Each number passes a tracepoint, a function, a system call and both ends of a socket. With "xen",
 * which only dom0 can do, it is a record of the hypervisor too. FILE has the number that is in
 * progress: all below it have passed, and none above it. After SIGUSR1 it hurries for a while.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xencall.h>
#include <xenctrl.h>

#include <xen/hvm/hvm_op.h>

#include "drill.h"
#include "tests/lab/tools/common.h"

enum {
	/* In bursts, since waking a domain is what the emulator is slowest at. */
	BURST = 8,
	PAUSE_US = 400000,
	HURRIED_NUMBERS = 1500,
	MARK_EVENT = 0x50a,
	/* No file has this descriptor, so a filter can tell our calls from all others. */
	NO_FILE = 4242,
};

static volatile sig_atomic_t hurried_left;

static void hurry(int signal)
{
	(void)signal;
	hurried_left = HURRIED_NUMBERS;
}

uint32_t ticker_pass(uint32_t n);

/* Weak, so that the call stays a call. */
__attribute__((weak)) uint32_t ticker_pass(uint32_t n)
{
	return n;
}

static void mark(xencall_handle *xen, uint32_t n)
{
	struct xen_hvm_xentrace *record = xencall_alloc_buffer(xen, sizeof(*record));

	if (!record)
		die("a buffer for Xen");
	*record = (struct xen_hvm_xentrace){ .event = MARK_EVENT, .extra_bytes = sizeof(n) };
	memcpy(record->extra, &n, sizeof(n));
	if (xencall2(xen, __HYPERVISOR_hvm_op, HVMOP_xentrace, (uintptr_t)record))
		die("HVMOP_xentrace");
	xencall_free_buffer(xen, record);
}

static void pass_everywhere(const int pair[2], uint32_t n)
{
	trace_drill_number(0, n);
	lseek(NO_FILE, ticker_pass(n), SEEK_SET);
	if (send(pair[0], &n, sizeof(n), 0) < 0 || recv(pair[1], &n, sizeof(n), 0) < 0)
		die("the socket");
}

static void publish(int file, uint32_t n)
{
	char text[16];

	if (pwrite(file, text, snprintf(text, sizeof(text), "%u\n", n), 0) < 0)
		die("the count");
}

int main(int argc, char **argv)
{
	if (argc < 3)
		die_of_usage("FIRST FILE [xen]");

	xencall_handle *xen = argv[3] ? xencall_open(NULL, 0) : NULL;
	int file = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0644);
	int pair[2];
	if ((argv[3] && !xen) || file < 0 || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair))
		die("starting");

	signal(SIGUSR1, hurry);
	for (uint32_t n = number(argv[1]);; n++) {
		publish(file, n);
		if (hurried_left > 0)
			hurried_left--;
		else if (n % BURST == 0)
			usleep(PAUSE_US);
		pass_everywhere(pair, n);
		if (xen)
			mark(xen, n);
	}
}
