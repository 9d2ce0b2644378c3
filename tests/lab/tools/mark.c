/* lab-mark NUMBER TEXT: write a record of the class "guest" into Xen's trace, from dom0. */
#include <xencall.h>
#include <xenctrl.h>

#include <xen/hvm/hvm_op.h>

#include "common.h"

int main(int argc, char **argv)
{
	if (argc != 3)
		die_of_usage("NUMBER TEXT");

	xencall_handle *xen = xencall_open(NULL, 0);
	struct xen_hvm_xentrace *mark = xen ? xencall_alloc_buffer(xen, sizeof(*mark)) : NULL;
	if (!mark)
		die("Xen");

	*mark = (struct xen_hvm_xentrace){ .event = number(argv[1]),
					   .extra_bytes = sizeof(mark->extra) };
	snprintf((char *)mark->extra, sizeof(mark->extra), "%s", argv[2]);
	if (xencall2(xen, __HYPERVISOR_hvm_op, HVMOP_xentrace, (uintptr_t)mark))
		die("HVMOP_xentrace");
	return 0;
}
