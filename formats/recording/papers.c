#include "formats/recording/papers.h"

#include <stdlib.h>

#include "formats/base/units.h"

int xt_papers_add_class(struct xt_papers *papers, const char *name, const char *fields,
			struct xt_error *err)
{
	struct xt_arena arena = { 0 };
	struct xt_class class;

	int result = xt_class_parse(&class, &arena, papers->class_count, name, fields, err);
	if (result == 0) {
		papers->class_count++;
		xt_class_describe(&papers->xml_events, &class);
		xt_class_declare(&papers->ctf_events, &class);
	}
	xt_arena_release(&arena);
	if (papers->xml_events.len + papers->ctf_events.len > XT_CLASSES_MAX_PAPER_BYTES)
		return XT_FAIL(err, EBADMSG, "limit",
			       "its events' descriptions pass the limit of %s; use fewer wildcards",
			       xt_format_size(XT_CLASSES_MAX_PAPER_BYTES).text);
	return papers->xml_events.failed || papers->ctf_events.failed ? XT_FAIL_MEMORY(err)
								      : result;
}

void xt_papers_describe(const struct xt_papers *papers, size_t from, struct xt_buffer *xml)
{
	xt_buffer_printf(xml, XT_CLASS_XML_BEGIN);
	if (from < papers->xml_events.len)
		xt_buffer_add(xml, papers->xml_events.data + from, papers->xml_events.len - from);
	xt_buffer_printf(xml, XT_CLASS_XML_END);
}

void xt_papers_release(struct xt_papers *papers)
{
	xt_buffer_release(&papers->xml_events);
	xt_buffer_release(&papers->ctf_events);
	free(papers->anchors);
	*papers = (struct xt_papers){ 0 };
}
