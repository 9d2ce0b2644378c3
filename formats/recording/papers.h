/* Papers: what is known of a run's events and clock, as it goes into files. */
#pragma once

#include "formats/ctf/anchor.h"
#include "formats/ctf/class.h"

/* Start them zeroed. */
struct xt_papers {
	uint32_t class_count;
	struct xt_buffer xml_events;
	struct xt_buffer ctf_events;
	struct xt_anchor *anchors;
	size_t anchor_count;
};

/* The next one. Returns 0, -EBADMSG or -ENOMEM. */
int xt_papers_add_class(struct xt_papers *papers, const char *name, const char *fields,
			struct xt_error *err);

/* A whole events.xml, of the classes from byte @from of @xml_events on. */
void xt_papers_describe(const struct xt_papers *papers, size_t from, struct xt_buffer *xml);

void xt_papers_release(struct xt_papers *papers);
