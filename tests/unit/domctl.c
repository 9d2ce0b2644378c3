/* Which interface versions a domctl is sent with. The lab has real hypervisors for the layouts. */
#include "dom0/xen/domctl.h"

#include <stdlib.h>

#include "tests/unit/support/testing.h"

enum {
	OURS = XEN_DOMCTL_INTERFACE_VERSION,
	ANSWER = 7,
};

static uint32_t accepted_version;
static bool saw_another_version; /* than ours */

void *xt_sysctl_alloc(XT_UNUSED struct xt_xen *xen, size_t len)
{
	return calloc(1, len);
}

void xt_sysctl_free(XT_UNUSED struct xt_xen *xen, void *buffer)
{
	free(buffer);
}

xencall_handle *xc_interface_xcall_handle(XT_UNUSED xc_interface *xch)
{
	return NULL;
}

int xencall1(XT_UNUSED xencall_handle *xcall, unsigned int op, uint64_t arg1)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a hypercall's arguments are numbers. */
	struct xen_domctl *request = (struct xen_domctl *)(uintptr_t)arg1;

	assert_int_equal(op, __HYPERVISOR_domctl);
	saw_another_version |= request->interface_version != OURS;
	if (request->interface_version != accepted_version) {
		errno = EACCES;
		return -1;
	}
	request->u.getvcpuinfo.cpu = ANSWER;
	return 0;
}

static bool is_answered(uint32_t major, uint32_t minor, uint32_t version)
{
	struct xt_xen xen = { .host = { .major = major, .minor = minor } };
	struct xen_domctl request = { .cmd = XEN_DOMCTL_getvcpuinfo };

	accepted_version = version;
	saw_another_version = false;
	return xt_domctl(&xen, &request) == 0 && request.u.getvcpuinfo.cpu == ANSWER;
}

static void a_checked_release_gets_its_own_version(XT_UNUSED void **state)
{
	assert_true(is_answered(4, 13, 0x12));
	assert_true(is_answered(4, 18, 0x16));
	assert_true(is_answered(4, 22, 0x18));
}

static void another_release_gets_only_the_version_of_our_headers(XT_UNUSED void **state)
{
	static const uint32_t releases[][2] = { { 4, 12 }, { 4, 23 }, { 5, 0 }, { 5, 14 } };

	for (size_t i = 0; i < XT_COUNT(releases); i++) {
		for (uint32_t version = 0x10; version < 0x20; version++) {
			assert_int_equal(is_answered(releases[i][0], releases[i][1], version),
					 version == OURS);
			assert_false(saw_another_version);
		}
	}
}

static void a_development_build_with_our_version_is_answered(XT_UNUSED void **state)
{
	assert_true(is_answered(4, 13, OURS));
	assert_true(is_answered(4, 22, OURS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_checked_release_gets_its_own_version),
		cmocka_unit_test(another_release_gets_only_the_version_of_our_headers),
		cmocka_unit_test(a_development_build_with_our_version_is_answered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
