/*
 * An answer: what a command prints, built once for all forms
 *
 * It is a tree of objects, lists and tables of typed values. A value has a key, under which JSON
 * and CSV have it; a label, under which text has it; or both:
 *
 *	struct xt_answer *answer = xt_answer_create(form);
 *	struct xt_answer *table = xt_answer_add_table(answer, "nodes", "NAME >EVENTS");
 *	struct xt_answer *row = xt_answer_add_row(table);
 *
 *	xt_answer_put(row, "events", "EVENTS", XT_AS_COUNT(events));
 *	xt_answer_put(row, "name", "NAME", XT_AS_TEXT(name));
 *	xt_answer_set(row, "uuid", XT_AS_TEXT(uuid));
 *	return xt_answer_print(answer, err);
 *
 * In a row, a label names a column. Elsewhere it begins a line, and such lines are aligned with
 * their neighbours. Text has lines and tables in the order in which they were added, wherever they
 * are in the tree. Everything is copied, and made safe for its form.
 *
 * Running out of memory is remembered until the answer is printed, and every function accepts the
 * NULL that it may cause.
 */
#pragma once

#include "dom0/render/datum.h"
#include "formats/base/error.h"

enum xt_form {
	XT_FORM_TEXT,
	XT_FORM_JSON,
	XT_FORM_JSON_LINE,
	XT_FORM_CSV, /* a line for each row, of the values that have keys */
};

/* An answer, or a part of one. */
struct xt_answer;

struct xt_answer *xt_answer_create(enum xt_form form);

/* These take any part, and free the whole. JSON has only that part, so it can be a bare list. */
int xt_answer_print(struct xt_answer *part, struct xt_error *err);
void xt_answer_destroy(struct xt_answer *part);

/* For callers that would spend much on what the form leaves out. */
bool xt_answer_is_text(const struct xt_answer *part);

/* In a list, @key is NULL. In an object, a NULL @key keeps the new part out of JSON. */
struct xt_answer *xt_answer_add_object(struct xt_answer *parent, const char *key);
struct xt_answer *xt_answer_add_list(struct xt_answer *parent, const char *key);

/*
 * A list of rows; if @parent is a list, they go on with it. @headings has a word for each column.
 * A '>' before it aligns it right, and "<" is a blank one. NULL keeps the table out of text.
 */
struct xt_answer *xt_answer_add_table(struct xt_answer *parent, const char *key,
				      const char *headings);
/* One more, before the first row. */
void xt_answer_add_column(struct xt_answer *table, const char *heading, bool aligns_right);
struct xt_answer *xt_answer_add_row(struct xt_answer *table);

struct xt_ranking {
	const size_t *places; /* it lasts as long as the answer */
	size_t count;
};

/*
 * Choose which of @count @items to add as rows, and in what order. Text has the @max_rows heaviest,
 * and the other forms have all, in their own order.
 */
struct xt_ranking xt_answer_rank(struct xt_answer *part, size_t count, size_t max_rows,
				 uint64_t (*weigh)(const void *items, size_t place),
				 const void *items);

/* A value with a key; with a key and a label; and with a label. Setting a key again replaces it. */
void xt_answer_set(struct xt_answer *part, const char *key, struct xt_datum datum);
void xt_answer_put(struct xt_answer *part, const char *key, const char *label,
		   struct xt_datum datum);
/* In a row, a NULL @label means the next column. */
XT_PRINTF(3, 4)
void xt_answer_show(struct xt_answer *part, const char *label, const char *format, ...);

/* It takes over @value, of which NULL means no memory. */
void xt_answer_set_json(struct xt_answer *part, const char *key, json_t *value);

/* Text alone has these. */
XT_PRINTF(2, 3) void xt_answer_line(struct xt_answer *part, const char *format, ...);
void xt_answer_blank_line(struct xt_answer *part);
/* Go on with the line, or the labelled value, that was added last. */
XT_PRINTF(2, 3) void xt_answer_append(struct xt_answer *part, const char *format, ...);

/* Release a buffer in which some of the answer was composed, and remember if it failed. */
void xt_answer_release_buffer(struct xt_answer *part, struct xt_buffer *buffer);
