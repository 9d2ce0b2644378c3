/*
 * Checking a filter against the descriptions
 *
 * One name may be a field of many events, with a different type in each. A test is refused only
 * if it could hold for none of them.
 */
#include <fnmatch.h>

#include "formats/base/nearest.h"
#include "formats/filter/tree.h"
#include "formats/types/decoder.h"

/* What an operand can be. */
struct profile {
	bool is_number;
	bool is_integer;
	bool is_text; /* any text at all */
	bool is_domain;
	bool is_container;
	bool has_names;
	unsigned int units; /* a bit for each */
};

/* A look at every member that a path can mean. */
struct search {
	struct profile profile;
	const struct xt_step *furthest; /* the last step that was reached */
	struct xt_nearest nearest;	/* to that step's name */
	/* A value's name to look for meanwhile, or NULL. */
	const char *label;
	bool is_glob;
	bool is_flag;
	bool has_label;
	struct xt_nearest nearest_label;
};

static bool is_label(const struct search *search, const char *name)
{
	return search->is_glob ? fnmatch(search->label, name, FNM_CASEFOLD) == 0
			       : strcasecmp(search->label, name) == 0;
}

static void consider_label(struct search *search, const char *name)
{
	search->has_label |= is_label(search, name);
	if (!search->has_label)
		xt_nearest_offer(&search->nearest_label, name);
}

static void consider(struct search *search, const struct xt_member *member)
{
	struct profile *profile = &search->profile;

	profile->is_container |= member->kind >= XT_STRUCT;
	profile->is_text |= member->kind == XT_STRING;
	if (member->kind > XT_FLOAT)
		return;
	profile->is_number = true;
	profile->is_integer |= member->kind == XT_INTEGER;
	profile->is_domain |= member->show == XT_SHOW_DOMAIN;
	profile->units |= 1U << member->unit;
	if (!member->names || (search->is_flag && !member->names->are_flags) ||
	    (search->is_glob && member->names->are_flags))
		return;
	profile->has_names = true;
	for (size_t i = 0; search->label && i < member->names->count; i++)
		consider_label(search, member->names->list[i].text);
}

static void search_below(struct search *search, const struct xt_member *member,
			 const struct xt_step *step);

static void search_members(struct search *search, const struct xt_member *whole,
			   const struct xt_step *step)
{
	XT_EACH (member, whole->members, whole->member_count) {
		if (member->is_hidden)
			continue;
		if (!member->name)
			search_members(search, member, step);
		else if (strcasecmp(member->name, step->name) == 0)
			search_below(search, member, step->next);
		else if (step == search->furthest)
			xt_nearest_offer(&search->nearest, member->name);
	}
}

static void search_below(struct search *search, const struct xt_member *member,
			 const struct xt_step *step)
{
	if (step && step->at > search->furthest->at) {
		search->furthest = step;
		search->nearest = (struct xt_nearest){ .typed = step->name ?: "" };
	}
	search->profile.is_text |= !step && xt_member_is_payload(member);
	if (member->kind == XT_ARRAY)
		search_below(search, member->members, step && !step->name ? step->next : step);
	else if (!step)
		consider(search, member);
	else if (step->name && member->kind >= XT_STRUCT)
		search_members(search, member, step);
}

static void search_payloads(const struct xt_schema_registry *schemas, const struct xt_step *path,
			    struct search *search)
{
	const struct xt_event_type *event;

	search->furthest = path;
	search->nearest.typed = path->name;
	/* Offer the built-in names first, so that they win a tie. */
	for (size_t origin = XT_FROM_TIME; origin < XT_ORIGIN_COUNT; origin++)
		xt_nearest_offer(&search->nearest, xt_origin_names[origin]);
	search_members(search, xt_raw_structure(sizeof(uint32_t)), path);
	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		for (size_t i = 0; i < event->layout_count; i++)
			search_members(search, &event->layouts[i].payload, path);
	}
}

static void search_operand(const struct xt_schema_registry *schemas,
			   const struct xt_operand *operand, struct search *search)
{
	struct profile *profile = &search->profile;
	enum xt_origin origin = operand->origin;
	const struct xt_event_type *event;

	search->nearest_label.typed = search->label;
	if (origin == XT_FROM_PAYLOAD) {
		search_payloads(schemas, operand->path, search);
		return;
	}
	profile->is_text = origin == XT_FROM_HOST || origin == XT_FROM_NODE ||
			   origin == XT_FROM_DOMAIN_NAME || origin == XT_FROM_DOMAIN_UUID;
	profile->is_number = !profile->is_text;
	profile->is_integer = profile->is_number;
	profile->is_domain = origin == XT_FROM_DOMAIN;
	profile->has_names = origin == XT_FROM_EVENT && !search->is_flag;
	if (origin == XT_FROM_TIME_NS)
		profile->units = 1U << XT_UNIT_NS;
	else if (origin == XT_FROM_TIME || origin == XT_FROM_TIME_CYCLES)
		profile->units = 1U << XT_UNIT_CYCLES;
	for (size_t position = 0; profile->has_names && search->label &&
				  (event = xt_schema_registry_next_event(schemas, &position));)
		consider_label(search, event->name);
}

static const char *name_operand(const struct xt_operand *operand)
{
	const char *name = xt_origin_names[operand->origin];

	for (const struct xt_step *step = operand->path; step; step = step->next)
		name = step->name ?: name;
	return name;
}

static int explain_no_field(struct xt_compiler *compiler, const struct xt_operand *operand,
			    const struct search *search, bool may_be_text)
{
	const struct xt_step *step = search->furthest;

	if (!step->name)
		return XT_FILTER_FAIL(compiler, step->at,
				      "what comes before this index is not an array");
	if (step != operand->path)
		return XT_FILTER_FAIL(compiler, step->at,
				      "what comes before has no field \"%.80s\"%s", step->name,
				      xt_nearest_hint(&search->nearest).text);
	return XT_FILTER_FAIL(compiler, step->at, "no event has a field \"%.80s\"%s%s", step->name,
			      may_be_text ? ", and a text needs quotes" : "",
			      xt_nearest_hint(&search->nearest).text);
}

static int note_name(struct xt_compiler *compiler, const char ***names, size_t *count,
		     const char *name)
{
	return XT_APPEND(*names, *count, name) ? 0 : XT_FAIL_MEMORY(compiler->err);
}

static int check_text(struct xt_compiler *compiler, const struct xt_operand *field,
		      const struct xt_operand *literal, struct search *search)
{
	struct xt_filter_needs *needs = &compiler->filter->needs;
	const struct profile *profile = &search->profile;
	const char *text = literal->literal.text;
	bool is_number = literal->literal.kind && !search->is_glob;

	search->label = text;
	search_operand(compiler->schemas, field, search);
	needs->names |= search->is_glob && profile->is_domain;
	if (!search->is_flag && !search->is_glob && !is_number && !search->has_label &&
	    (profile->is_domain || field->origin == XT_FROM_DOMAIN_NAME))
		return note_name(compiler, &needs->domain_names, &needs->domain_name_count, text);
	if (!search->is_flag && !search->is_glob && field->origin == XT_FROM_NODE)
		return note_name(compiler, &needs->node_names, &needs->node_name_count, text);
	if (search->has_label || (is_number && profile->is_number) ||
	    (!search->is_flag && (profile->is_text || profile->is_domain)))
		return 0;
	/* An event with no description goes by its id. */
	if (field->origin == XT_FROM_EVENT && search->is_glob && strchr("0*", *text) && *text)
		return 0;
	if (!profile->has_names)
		return XT_FILTER_FAIL(compiler, literal->at,
				      "\"%s\" is a number whose %s have no names",
				      name_operand(field), search->is_flag ? "bits" : "values");
	return XT_FILTER_FAIL(compiler, literal->at, "no %s %s \"%.80s\"%s",
			      search->is_flag ? "flag" : name_operand(field),
			      search->is_glob ? "matches" : "is called", text,
			      xt_nearest_hint(&search->nearest_label).text);
}

static bool has_dimension(unsigned int units, enum xt_dimension dimension)
{
	for (size_t unit = 0; unit < XT_UNIT_COUNT; unit++) {
		if (units >> unit & 1 && xt_unit_dimension(unit) == dimension)
			return true;
	}
	return false;
}

static void note_conversion(struct xt_compiler *compiler, unsigned int units, unsigned int others)
{
	const unsigned int cycles = 1U << XT_UNIT_CYCLES;

	compiler->filter->needs.clock_rate |=
		(units & cycles && has_dimension(others & ~cycles, XT_DIMENSION_TIME)) ||
		(others & cycles && has_dimension(units & ~cycles, XT_DIMENSION_TIME));
}

static int check_number(struct xt_compiler *compiler, const struct xt_operand *field,
			const struct profile *profile, const struct xt_operand *literal)
{
	const struct xt_scalar *number = &literal->literal;
	enum xt_dimension dimension = xt_unit_dimension(number->unit);

	if (!profile->is_number)
		return XT_FILTER_FAIL(compiler, literal->at, "\"%s\" is a text; put this in quotes",
				      name_operand(field));
	if (dimension && !has_dimension(profile->units, dimension))
		return XT_FILTER_FAIL(compiler, literal->at,
				      "\"%s\" is not a %s; leave out the unit", name_operand(field),
				      dimension == XT_DIMENSION_TIME ? "time" : "rate");
	if (field->origin == XT_FROM_TIME && !dimension && (number->bits || number->real != 0))
		return XT_FILTER_FAIL(compiler, literal->at,
				      "this time needs a unit, as in 1.5s, 20ms or 3000cycles");
	note_conversion(compiler, profile->units, 1U << number->unit);
	return 0;
}

static int check_literal(struct xt_compiler *compiler, const struct xt_operand *field,
			 const struct profile *profile, const struct xt_operand *literal,
			 enum xt_operator op)
{
	bool is_glob = op == XT_LIKE || op == XT_UNLIKE;
	bool is_order = op >= XT_LESS && op <= XT_GREATER_OR_EQUAL;

	if (!literal->literal.text || (is_order && literal->literal.kind))
		return check_number(compiler, field, profile, literal);
	if (is_order)
		return XT_FILTER_FAIL(compiler, literal->at,
				      "texts have no order; use ==, ~ or in");
	return check_text(compiler, field, literal, &(struct search){ .is_glob = is_glob });
}

static int check_mask(struct xt_compiler *compiler, const struct xt_operand *field,
		      const struct profile *profile)
{
	const struct xt_operand *mask = field->mask;

	if (!profile->is_integer)
		return XT_FILTER_FAIL(compiler, field->at,
				      "\"%s\" is not an integer, so it has no bits",
				      name_operand(field));
	if (mask->literal.text)
		return check_text(compiler, field, mask, &(struct search){ .is_flag = true });
	if (mask->literal.kind != XT_SCALAR_INTEGER || mask->literal.unit)
		return XT_FILTER_FAIL(compiler, mask->at,
				      "a mask is a whole number, or a flag in quotes");
	return 0;
}

static int check_field(struct xt_compiler *compiler, const struct xt_node *node,
		       const struct xt_operand *field, struct profile *profile)
{
	struct xt_filter_needs *needs = &compiler->filter->needs;
	struct search search = { 0 };

	search_operand(compiler->schemas, field, &search);
	*profile = search.profile;
	needs->events |= field->origin < XT_FROM_HOST;
	needs->running |= field->origin >= XT_FROM_DOMAIN;
	needs->names |= profile->is_text && field->origin >= XT_FROM_HOST;
	needs->clock_rate |= field->origin == XT_FROM_TIME_NS;
	if (profile->is_number || profile->is_text)
		return field->mask ? check_mask(compiler, field, profile) : 0;
	if (!profile->is_container)
		return explain_no_field(compiler, field, &search, field == &node->right);
	if (node->op == XT_IS_NULL && !field->mask)
		return 0;
	return XT_FILTER_FAIL(compiler, field->at,
			      "\"%s\" has fields of its own; name one, after a dot",
			      name_operand(field));
}

static int check_set(struct xt_compiler *compiler, const struct xt_node *node,
		     const struct profile *profile)
{
	for (const struct xt_choice *choice = node->choices; choice; choice = choice->next) {
		if (check_literal(compiler, &node->left, profile, &choice->first,
				  choice->last ? XT_GREATER_OR_EQUAL : XT_EQUAL) ||
		    (choice->last &&
		     check_literal(compiler, &node->left, profile, choice->last, XT_LESS_OR_EQUAL)))
			return -EINVAL;
	}
	return 0;
}

/* Put the field on the left, as in 5 < cpu. */
static void swap_operands(struct xt_node *node)
{
	static const enum xt_operator mirrors[] = {
		[XT_EQUAL] = XT_EQUAL,	[XT_UNEQUAL] = XT_UNEQUAL,
		[XT_LESS] = XT_GREATER, [XT_LESS_OR_EQUAL] = XT_GREATER_OR_EQUAL,
		[XT_GREATER] = XT_LESS, [XT_GREATER_OR_EQUAL] = XT_LESS_OR_EQUAL,
	};
	struct xt_operand left = node->left;

	if (node->op < XT_EQUAL || node->op > XT_GREATER_OR_EQUAL ||
	    left.origin != XT_FROM_LITERAL || node->right.origin == XT_FROM_LITERAL)
		return;
	node->op = mirrors[node->op];
	node->left = node->right;
	node->right = left;
}

static int check_test(struct xt_compiler *compiler, struct xt_node *node)
{
	struct profile left;
	struct profile right;

	swap_operands(node);
	if (node->left.origin == XT_FROM_LITERAL)
		return XT_FILTER_FAIL(
			compiler, node->left.at,
			"a test needs a field, such as event or domain, with no quotes");
	if (!compiler->schemas)
		return 0;
	if (check_field(compiler, node, &node->left, &left))
		return -EINVAL;
	if (node->op == XT_IS_TRUE || node->op == XT_IS_NULL)
		return 0;
	if (node->choices)
		return check_set(compiler, node, &left);
	if (node->right.origin == XT_FROM_LITERAL && node->right.mask)
		return XT_FILTER_FAIL(compiler, node->right.mask->at, "a mask goes after a field");
	if (node->right.origin == XT_FROM_LITERAL)
		return check_literal(compiler, &node->left, &left, &node->right, node->op);
	if (check_field(compiler, node, &node->right, &right))
		return -EINVAL;
	note_conversion(compiler, left.units, right.units);
	return 0;
}

int xt_filter_check(struct xt_compiler *compiler, struct xt_node *node)
{
	if (node->op > XT_NOT)
		return check_test(compiler, node);
	for (struct xt_node *child = node->first_child; child; child = child->next) {
		if (xt_filter_check(compiler, child))
			return -EINVAL;
	}
	return 0;
}
