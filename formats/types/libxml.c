#include "formats/types/libxml.h"

/* The one whose structures our headers describe. */
#if LIBXML_VERSION >= 21400
#define SONAME "libxml2.so.16"
#else
#define SONAME "libxml2.so.2"
#endif

int xt_libxml_load(struct xt_libxml *libxml, struct xt_error *err)
{
	void *library = dlopen(SONAME, RTLD_LAZY | RTLD_NODELETE);
	bool has_all = library;

#define FIND(function) libxml->function = xt_find_function(library, #function, &has_all);
	XT_LIBXML_FUNCTIONS(FIND)
	if (has_all)
		return 0;
	return XT_FAIL(err, ENOENT, "no-libxml2", "reading XML needs libxml2 (%s); install it",
		       dlerror());
}
