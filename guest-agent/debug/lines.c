#include "guest-agent/debug/lines.h"

#include <dwarf.h>
#include <limits.h>
#include <stdlib.h>

#include "guest-agent/os/names.h"

struct row {
	uint64_t address;
	int line;
	const char *path;
};

struct lookup {
	const char *file;
	int wanted_line;
	int best_line;
	Dwarf_Off copies[XT_MAX_PLACES];
	struct xt_line_search found;
};

/* Returns false unless a statement begins there. */
static bool read_row(Dwarf_Lines *lines, size_t index, struct row *row)
{
	Dwarf_Line *line = dwarf_onesrcline(lines, index);
	bool is_statement;
	bool is_end;

	row->path = dwarf_linesrc(line, NULL, NULL);
	return row->path && dwarf_linebeginstatement(line, &is_statement) == 0 && is_statement &&
	       dwarf_lineendsequence(line, &is_end) == 0 && !is_end &&
	       dwarf_lineaddr(line, &row->address) == 0 && dwarf_lineno(line, &row->line) == 0;
}

/* Either may have fewer folders than the other. */
static bool is_same_file(const char *a, const char *b)
{
	const char *longer = strlen(a) > strlen(b) ? a : b;
	const char *shorter = longer == a ? b : a;
	const char *tail = longer + strlen(longer) - strlen(shorter);

	return strcmp(tail, shorter) == 0 && (tail == longer || tail[-1] == '/');
}

/* The function, inlined or not, that has @address. */
static bool find_copy(Dwarf_Die *unit, uint64_t address, Dwarf_Die *copy)
{
	Dwarf_Die *scopes = NULL;
	int count = dwarf_getscopes(unit, address, &scopes);
	int i = 0;

	while (i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram &&
	       dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
		i++;
	if (i < count)
		*copy = scopes[i];
	free(scopes);
	return i < count;
}

/* A unit's rows come in the order of their addresses. */
static void consider(struct lookup *lookup, Dwarf_Die *unit, const struct row *row)
{
	struct xt_line_search *found = &lookup->found;
	Dwarf_Die copy;

	found->has_file = true;
	if (row->line < lookup->wanted_line || row->line > lookup->best_line ||
	    !find_copy(unit, row->address, &copy))
		return;
	if (row->line < lookup->best_line)
		found->count = 0;
	lookup->best_line = row->line;
	for (size_t i = 0; i < xt_min(found->count, XT_MAX_PLACES); i++) {
		if (lookup->copies[i] == dwarf_dieoffset(&copy))
			return;
	}
	if (found->count < XT_MAX_PLACES) {
		lookup->copies[found->count] = dwarf_dieoffset(&copy);
		found->addresses[found->count] = row->address;
	}
	found->count++;
}

struct xt_line_search xt_lines_find(const struct xt_image *image, const char *file, int line)
{
	struct lookup lookup = { file, line, INT_MAX };
	Dwarf_CU *at = NULL;
	Dwarf_Die unit;

	while (image->dwarf &&
	       dwarf_get_units(image->dwarf, at, &at, NULL, NULL, &unit, NULL) == 0) {
		Dwarf_Lines *lines;
		struct row row;
		size_t count;

		if (dwarf_getsrclines(&unit, &lines, &count))
			continue;
		for (size_t i = 0; i < count; i++) {
			if (read_row(lines, i, &row) && is_same_file(row.path, file))
				consider(&lookup, &unit, &row);
		}
	}
	return lookup.found;
}

bool xt_lines_has_boundary(const struct xt_image *image, uint64_t address)
{
	Dwarf_Addr start = 0;
	Dwarf_Frame *frame;
	Dwarf_Die unit;
	bool is_signal = false;

	if (xt_image_find_unit(image, address, &unit) &&
	    dwarf_lineaddr(dwarf_getsrc_die(&unit, address), &start) == 0 && start == address)
		return true;
	/*
	 * A stripped program still has call frame tables. A signal trampoline's entry begins early.
	 */
	if (dwarf_cfi_addrframe(image->eh_frame, address, &frame))
		return false;
	dwarf_frame_info(frame, &start, NULL, &is_signal);
	free(frame);
	return start == address && !is_signal;
}

static bool keeps_arguments_in_frame(Dwarf_Die *function)
{
	bool has_any = false;
	Dwarf_Die child;

	for (int more = dwarf_child(function, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		Dwarf_Attribute location;
		Dwarf_Op *ops;
		size_t count;

		if (dwarf_tag(&child) != DW_TAG_formal_parameter)
			continue;
		if (dwarf_getlocation(dwarf_attr(&child, DW_AT_location, &location), &ops,
				      &count) ||
		    !count || ops[0].atom != DW_OP_fbreg)
			return false;
		has_any = true;
	}
	return has_any;
}

uint64_t xt_lines_find_body(const struct xt_image *image, uint64_t entry)
{
	Dwarf_Die function;
	Dwarf_Lines *lines;
	Dwarf_Die unit;
	struct row row;
	size_t count;

	if (!xt_image_find_unit(image, entry, &unit) || !find_copy(&unit, entry, &function) ||
	    !keeps_arguments_in_frame(&function) || dwarf_getsrclines(&unit, &lines, &count))
		return 0;
	for (size_t i = 0; i < count; i++) {
		if (read_row(lines, i, &row) && row.address > entry)
			return dwarf_haspc(&function, row.address) > 0 ? row.address : 0;
	}
	return 0;
}
