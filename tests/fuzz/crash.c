/* Any text as both consoles of a crash. */
#include "formats/xentrace/crash.h"

#include "tests/fuzz/support/checks.h"

static void check_line(struct xt_span line, const char *log)
{
	assert(!line.len || (memmem(log, strlen(log), line.data, line.len) &&
			     !memchr(line.data, '\n', line.len)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_buffer log = { 0 };
	struct xt_buffer out = { 0 };
	struct xt_kv item = { 0 };

	xt_buffer_add(&log, data, size);

	const char *text = xt_buffer_borrow_text(&log);
	xt_kv_add_number(&item, "domain", 7);
	xt_kv_add_text(&item, "guest_log", text);
	xt_kv_add_text(&item, "xen_log", text);

	struct xt_crash crash = xt_crash_read(&item);
	check_line(crash.panic, text);
	check_line(crash.xen_line, text);
	assert(!crash.panic.len || crash.verdict == XT_CRASH_CERTAIN);
	xt_crash_format(&crash, &out);
	assert(!strchr(xt_buffer_borrow_text(&out), '\n'));
	out.len = 0;
	xt_crash_format_xen_log(&crash, &out);
	assert(out.len <= size + 1);
	assert(!xt_xen_log_has_line((struct xt_span){ data, size }, "Domain") ||
	       memmem(data, size, "(XEN) ", 6));

	xt_kv_release(&item);
	xt_buffer_release(&out);
	xt_buffer_release(&log);
	return 0;
}
