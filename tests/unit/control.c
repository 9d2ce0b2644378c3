/* The control protocol's released version is still understood. Run from the project's root. */
#include <sys/socket.h>
#include <unistd.h>

#include "dom0/ringd/control.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"
#include "tests/unit/support/testing.h"

TEST(a_join_of_version_1_is_understood)
{
	struct xt_buffer sample = read_file("tests/samples/control-v1.join");
	struct xt_buffer cpus = { 0 };
	struct xt_control_msg message;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	assert_int_equal(xt_write_all(ends[0], sample.data, sample.len), 0);
	assert_int_equal(xt_control_receive(ends[1], &message, NULL), 0);

	assert_int_equal(message.type, XT_CONTROL_MSG_JOIN);
	assert_int_equal(xt_selection_to_mask(message.request.selection), 0x2f000);
	assert_int_equal(message.request.poll_ns, 100 * XT_NS_PER_MS);
	assert_int_equal(message.request.latency_ns, 500 * XT_NS_PER_MS);
	assert_int_equal(message.request.window_bytes, 256 * XT_KIB);
	assert_int_equal(message.request.pages, 256);
	assert_int_equal(message.request.flags, XT_REQUEST_DISCARD);
	xt_cpuset_format_list(&message.request.cpus, &cpus);
	assert_string_equal(xt_buffer_borrow_text(&cpus), "0,2");

	xt_buffer_release(&cpus);
	xt_buffer_release(&sample);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_join_of_version_1_is_understood),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
