/* libmicrohttpd, loaded when a server starts: it brings GnuTLS, which no other command needs. */
#pragma once

#include <microhttpd.h>

#include "formats/base/error.h"
#include "formats/base/on_demand.h"

#define XT_MICROHTTPD_FUNCTIONS(EACH)         \
	EACH(MHD_add_response_header)         \
	EACH(MHD_create_response_from_buffer) \
	EACH(MHD_destroy_response)            \
	EACH(MHD_get_connection_info)         \
	EACH(MHD_get_connection_values_n)     \
	EACH(MHD_get_daemon_info)             \
	EACH(MHD_get_timeout)                 \
	EACH(MHD_lookup_connection_value)     \
	EACH(MHD_queue_response)              \
	EACH(MHD_resume_connection)           \
	EACH(MHD_run)                         \
	EACH(MHD_start_daemon)                \
	EACH(MHD_stop_daemon)                 \
	EACH(MHD_suspend_connection)

struct xt_microhttpd {
	XT_MICROHTTPD_FUNCTIONS(XT_FUNCTION_POINTER)
};

static inline int xt_microhttpd_load(struct xt_microhttpd *http, struct xt_error *err)
{
	void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY | RTLD_NODELETE);
	bool has_all = library;

#define XT_FIND(function) http->function = xt_find_function(library, #function, &has_all);
	XT_MICROHTTPD_FUNCTIONS(XT_FIND)
	if (has_all)
		return 0;
	return XT_FAIL(err, ENOENT, "no-libmicrohttpd",
		       "the viewer needs libmicrohttpd (%s); install it", dlerror());
}
