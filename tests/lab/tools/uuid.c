/* lab-uuid DOMID UUID: give a domain another UUID, as xapi does. */
#include <xenctrl.h>

#include "common.h"

int main(int argc, char **argv)
{
	xen_domain_handle_t handle;

	if (argc != 3 || strlen(argv[2]) != 36)
		die_of_usage("DOMID UUID");

	const char *at = argv[2];
	for (size_t i = 0; i < sizeof(handle); i++, at += 2) {
		at += *at == '-';
		handle[i] = strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
	}

	xc_interface *xen = xc_interface_open(NULL, NULL, 0);
	if (!xen || xc_domain_sethandle(xen, number(argv[1]), handle))
		die("xc_domain_sethandle");
	return 0;
}
