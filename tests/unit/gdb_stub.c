/* What gdb hears of an agent that cannot be trusted. */
#include "dom0/debug/gdb_stub.h"

#include "dom0/debug/gdb_packets.h"
#include "tests/unit/support/testing.h"

struct bench {
	struct xt_gdb_stub stub;
	struct heard heard;
	const char *data;
	enum xt_wire_type told;
};

static int ask(void *context, enum xt_wire_type type, struct xt_kv *request, struct xt_span *data,
	       struct xt_error *err)
{
	const struct bench *bench = context;

	(void)type;
	(void)err;
	xt_kv_release(request);
	*data = (struct xt_span){ (const uint8_t *)bench->data, strlen(bench->data) };
	return 0;
}

static void notify(void *bench, enum xt_wire_type type, struct xt_kv *request)
{
	((struct bench *)bench)->told = type;
	if (request)
		xt_kv_release(request);
}

static int show(struct bench *bench, uint64_t tid, uint64_t reason, size_t register_bytes)
{
	static const uint8_t registers[XT_HALT_REGISTER_BYTES];
	struct xt_kv shown = { 0 };
	struct xt_error err;

	xt_kv_add_number(&shown, "pid", 1);
	xt_kv_add_number(&shown, "tid", tid);
	xt_kv_add_number(&shown, "reason", reason);
	xt_kv_add_hex(&shown, "registers", registers, register_bytes);

	int result = xt_gdb_stub_show(&bench->stub, &shown, &err);
	xt_kv_release(&shown);
	return result;
}

static void begin(struct bench *bench, const char *data)
{
	*bench = (struct bench){ { { bench, ask, notify }, listen_with(&bench->heard) },
				 .data = data };
	bench->stub.skips_acknowledgements = true;
	assert_int_equal(show(bench, 2, XT_SHOWN_HIT, XT_HALT_REGISTER_BYTES), 0);
}

static const char *send_bytes(struct bench *bench, const char *bytes)
{
	struct xt_error err;

	bench->stub.out.len = 0;
	xt_buffer_add(&bench->stub.in, bytes, strlen(bytes));
	assert_int_equal(xt_gdb_stub_serve(&bench->stub, &err), 0);
	return xt_buffer_borrow_text(&bench->stub.out);
}

static const char *send_packet(struct bench *bench, const char *body)
{
	xt_gdb_add_packet(&bench->stub.in, (struct xt_span){ (const uint8_t *)body, strlen(body) });
	return send_bytes(bench, "");
}

TEST(a_file_cannot_end_its_packet_and_begin_another)
{
	struct bench bench;

	begin(&bench, "#00$F*}");
	assert_string_equal(send_packet(&bench, "vFile:open:2f61,0,0"), "$F1#77");
	assert_string_equal(send_packet(&bench, "vFile:pread:1,100,0"),
			    "$F7;}\00300}\004F}\n}]#c0");
	xt_gdb_stub_release(&bench.stub);
}

TEST(no_more_memory_is_passed_on_than_gdb_asked_for)
{
	struct bench bench;

	begin(&bench, "abcdef");
	assert_string_equal(send_packet(&bench, "m1000,2"), "$6162#cf");
	xt_gdb_stub_release(&bench.stub);
}

TEST(neither_registers_nor_files_can_be_written)
{
	struct bench bench;

	begin(&bench, "");
	assert_string_equal(send_packet(&bench, "P10=00"), "$E01#a6");
	assert_string_equal(send_packet(&bench, "G00"), "$E01#a6");
	assert_string_equal(bench.heard.tags, "break-read-only ");
	assert_string_equal(send_packet(&bench, "vFile:open:2f61,1,0"), "$F-1,d#34");
	xt_gdb_stub_release(&bench.stub);
}

TEST(a_thread_is_shown_only_when_gdb_waits_for_one_and_if_it_makes_sense)
{
	struct bench bench;

	begin(&bench, "");
	assert_int_equal(show(&bench, 3, XT_SHOWN_HIT, XT_HALT_REGISTER_BYTES), -EBADMSG);
	assert_string_equal(send_packet(&bench, "vCont;c"), "");
	assert_string_equal(send_bytes(&bench, "\003"), "");
	assert_int_equal(bench.told, XT_WIRE_INTERRUPT);
	assert_int_equal(show(&bench, 0, XT_SHOWN_HIT, XT_HALT_REGISTER_BYTES), -EBADMSG);
	assert_int_equal(show(&bench, 3, XT_SHOWN_SAMPLE + 1, XT_HALT_REGISTER_BYTES), -EBADMSG);
	assert_int_equal(show(&bench, 3, XT_SHOWN_HIT, XT_HALT_REGISTER_BYTES - 1), -EBADMSG);
	assert_int_equal(show(&bench, 3, XT_SHOWN_HIT, XT_HALT_REGISTER_BYTES), 0);
	assert_string_equal(xt_buffer_borrow_text(&bench.stub.out), "$T00thread:3;#d4");
	xt_gdb_stub_release(&bench.stub);
}

TEST(a_packet_may_come_in_pieces_and_a_damaged_one_is_asked_for_again)
{
	struct bench bench;

	begin(&bench, "");
	assert_string_equal(send_bytes(&bench, "+$qAtt"), "");
	assert_string_equal(send_bytes(&bench, "ached#8"), "");
	assert_string_equal(send_bytes(&bench, "f"), "$1#31");
	assert_string_equal(send_bytes(&bench, "$qAttached#00"), "-");
	xt_gdb_stub_release(&bench.stub);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_cannot_end_its_packet_and_begin_another),
		cmocka_unit_test(no_more_memory_is_passed_on_than_gdb_asked_for),
		cmocka_unit_test(neither_registers_nor_files_can_be_written),
		cmocka_unit_test(
			a_thread_is_shown_only_when_gdb_waits_for_one_and_if_it_makes_sense),
		cmocka_unit_test(a_packet_may_come_in_pieces_and_a_damaged_one_is_asked_for_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
