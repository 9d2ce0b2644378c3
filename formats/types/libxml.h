/*
 * libxml2, loaded when a file is first parsed
 *
 * Distributions build it with ICU, and so with the C++ library. Linking it would make every
 * `xentrail record` in dom0 map and relocate all that, for an option that only readers have.
 */
#pragma once

#include <libxml/parser.h>

#include "formats/base/error.h"
#include "formats/base/on_demand.h"

#define XT_LIBXML_FUNCTIONS(EACH)       \
	EACH(xmlCtxtReadMemory)         \
	EACH(xmlDocGetRootElement)      \
	EACH(xmlFreeDoc)                \
	EACH(xmlFreeParserCtxt)         \
	EACH(xmlGetLineNo)              \
	EACH(xmlIsBlankNode)            \
	EACH(xmlNewParserCtxt)          \
	EACH(xmlSetStructuredErrorFunc) \
	EACH(xmlStopParser)

struct xt_libxml {
	XT_LIBXML_FUNCTIONS(XT_FUNCTION_POINTER)
};

/* The library then stays loaded. */
int xt_libxml_load(struct xt_libxml *libxml, struct xt_error *err);
