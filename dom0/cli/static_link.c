/*
 * What the static xentrail has in place of shared libraries
 *
 * A static program that loads one also loads the host's C library beside its own, and crashes
 * unless the two are of one version. So nothing is loaded: dom0/package/link-static sends the
 * calls that would do so here.
 */
#include <iconv.h>
#include <nss.h>
#include <string.h>

#include "dom0/trace/input/libarchive.h"
#include "dom0/view/microhttpd.h"
#include "formats/types/libxml.h"

void *xt_static_dlopen(const char *name, int flags);
void *xt_static_dlsym(void *library, const char *name);
iconv_t xt_static_iconv_open(const char *to, const char *from);
void *xt_static_ucnv_open(const char *name, int *status);
int xt_static_gnutls_global(void);

#define NAMED(function) { #function, (void *)(function) },

static struct {
	const char *name;
	void *address;
} linked[] = { XT_LIBARCHIVE_FUNCTIONS(NAMED) XT_LIBXML_FUNCTIONS(NAMED)
		       XT_MICROHTTPD_FUNCTIONS(NAMED) };

/* The libraries that are loaded on demand are asked for by soname, and plugins by path. */
void *xt_static_dlopen(const char *name, XT_UNUSED int flags)
{
	return name && !strchr(name, '/') ? linked : NULL;
}

void *xt_static_dlsym(XT_UNUSED void *library, const char *name)
{
	for (size_t i = 0; i < XT_COUNT(linked); i++) {
		if (strcmp(linked[i].name, name) == 0)
			return linked[i].address;
	}
	return NULL;
}

/* libxml2 decodes UTF-8, UTF-16 and Latin-1 by itself, and names any other encoding. */
iconv_t xt_static_iconv_open(XT_UNUSED const char *to, XT_UNUSED const char *from)
{
	errno = EINVAL;
	return (iconv_t)-1; /* NOLINT(performance-no-int-to-ptr) */
}

/* ICU's tables would make the program five times as large. Any status above 0 is a failure. */
void *xt_static_ucnv_open(XT_UNUSED const char *name, int *status)
{
	*status = 1;
	return NULL;
}

/* libmicrohttpd starts and stops GnuTLS, though the viewer never asks for TLS. */
int xt_static_gnutls_global(void)
{
	return 0;
}

/* These two are part of the C library. Any other in nsswitch.conf would be loaded. */
__attribute__((constructor)) static void choose_resolvers(void)
{
	__nss_configure_lookup("hosts", "files dns");
}
