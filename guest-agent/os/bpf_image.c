#include "guest-agent/os/bpf_image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libbpf's callback has no context. A process has one run, and one thread that loads. */
static char first_warning[400];

XT_PRINTF(2, 0)
static int keep_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level != LIBBPF_WARN)
		return 0;
	if (getenv("XENTRAIL_BPF_LOG"))
		return vfprintf(stderr, format, arguments);
	if (!*first_warning) {
		vsnprintf(first_warning, sizeof(first_warning), format, arguments);
		first_warning[strcspn(first_warning, "\n")] = '\0';
	}
	return 0;
}

struct bpf_object *xt_bpf_open(struct xt_span image)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "xentrail");

	*first_warning = '\0';
	libbpf_set_print(keep_warning);
	return bpf_object__open_mem(image.data, image.len, &options);
}

int xt_bpf_explain_refusal(const char *what, struct xt_error *err)
{
	return XT_FAIL(
		err, EIO, "probe-failed",
		"the kernel would not %s: %s%s%s; they need BTF and function tracing, no lockdown, and for sockets Linux 6.1 or later, or 6.4 on Arm",
		what, strerror(errno), *first_warning ? "; " : "", first_warning);
}
