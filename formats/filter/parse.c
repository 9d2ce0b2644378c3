/*
 * From a filter's text to its tree
 *
 *   any      = all { ("||" | "or") all }
 *   all      = negation { ("&&" | "and") negation }
 *   negation = ("!" | "not") negation | "(" any ")" | test
 *   test     = operand [ comparison operand | ["not"] "in" "{" choice { "," choice } "}" ]
 *   operand  = (literal | path) [ "&" literal ]
 *   choice   = literal [ ".." literal ]
 *
 * As in C, "(" operand "&" literal ")" may also be compared.
 */
#include "formats/filter/tokens.h"

struct parser {
	struct xt_compiler *compiler;
	struct xt_token token;
	unsigned int depth;
};

const char *const xt_origin_names[XT_ORIGIN_COUNT] = {
	[XT_FROM_TIME] = "time",
	[XT_FROM_TIME_NS] = "time_ns",
	[XT_FROM_TIME_CYCLES] = "time_cycles",
	[XT_FROM_TSC] = "tsc",
	[XT_FROM_CPU] = "cpu",
	[XT_FROM_EVENT] = "event",
	[XT_FROM_ID] = "id",
	[XT_FROM_NODE] = "node",
	[XT_FROM_HOST] = "host",
	[XT_FROM_DOMAIN] = "domain",
	[XT_FROM_DOMAIN_NAME] = "domain_name",
	[XT_FROM_DOMAIN_UUID] = "domain_uuid",
	[XT_FROM_VCPU] = "vcpu",
};

static const char *const comparisons[] = {
	[XT_EQUAL] = "==",	   [XT_UNEQUAL] = "!=", [XT_LESS] = "<",
	[XT_LESS_OR_EQUAL] = "<=", [XT_GREATER] = ">",	[XT_GREATER_OR_EQUAL] = ">=",
	[XT_LIKE] = "~",	   [XT_UNLIKE] = "!~",
};

static struct xt_node *parse_list(struct parser *parser, enum xt_operator op);

static bool sees(const struct parser *parser, const char *word)
{
	return xt_token_is(parser->compiler, &parser->token, word);
}

static int advance(struct parser *parser)
{
	return xt_token_advance(parser->compiler, &parser->token);
}

static void *allocate(struct parser *parser, size_t count, size_t size)
{
	void *space = xt_arena_allocate(&parser->compiler->filter->arena, count, size);

	if (!space)
		(void)XT_FAIL_MEMORY(parser->compiler->err);
	return space;
}

static int fail_expecting(struct parser *parser, const char *expected)
{
	const struct xt_token *token = &parser->token;

	if (token->kind == XT_TOKEN_END)
		return XT_FILTER_FAIL(parser->compiler, token->at,
				      "the filter ends where %s should be", expected);
	return XT_FILTER_FAIL(parser->compiler, token->at, "%s should be here, and not %.*s",
			      expected, (int)xt_min(token->len, 64),
			      parser->compiler->text + token->at);
}

static int expect(struct parser *parser, const char *sign)
{
	return sees(parser, sign) ? advance(parser) : fail_expecting(parser, sign);
}

static int parse_literal(struct parser *parser, struct xt_operand *operand)
{
	*operand = (struct xt_operand){ XT_FROM_LITERAL, parser->token.at,
					.literal = parser->token.literal };
	if (sees(parser, "true") || sees(parser, "false"))
		operand->literal =
			(struct xt_scalar){ XT_SCALAR_INTEGER, .bits = sees(parser, "true") };
	else if (parser->token.kind != XT_TOKEN_LITERAL)
		return fail_expecting(parser, "a number, or a text in quotes");
	return advance(parser);
}

static int parse_step(struct parser *parser, bool is_index, struct xt_step *step)
{
	const struct xt_token *token = &parser->token;

	step->at = token->at;
	if (is_index) {
		step->index = token->literal.bits;
		if (token->literal.kind != XT_SCALAR_INTEGER || token->literal.is_negative ||
		    token->literal.unit)
			return fail_expecting(parser, "an index from 0");
		return advance(parser) ?: expect(parser, "]");
	}
	if (token->kind != XT_TOKEN_NAME)
		return fail_expecting(parser, "a field's name");
	step->name = xt_arena_copy_text(&parser->compiler->filter->arena,
					parser->compiler->text + token->at, token->len);
	step->name_len = token->len;
	return step->name ? advance(parser) : XT_FAIL_MEMORY(parser->compiler->err);
}

static int parse_path(struct parser *parser, struct xt_operand *operand)
{
	struct xt_step **link = &operand->path;
	bool is_index = false;

	operand->origin = XT_FROM_PAYLOAD;
	if (sees(parser, "fields") && (advance(parser) || expect(parser, ".")))
		return -EINVAL;
	for (;;) {
		*link = allocate(parser, 1, sizeof(**link));
		if (!*link || parse_step(parser, is_index, *link))
			return -EINVAL;
		link = &(*link)->next;
		is_index = sees(parser, "[");
		if (!is_index && !sees(parser, "."))
			return 0;
		if (advance(parser))
			return -EINVAL;
	}
}

static int parse_value(struct parser *parser, struct xt_operand *operand)
{
	if (parser->token.kind == XT_TOKEN_LITERAL || sees(parser, "true") || sees(parser, "false"))
		return parse_literal(parser, operand);
	if (parser->token.kind != XT_TOKEN_NAME || sees(parser, "and") || sees(parser, "or") ||
	    sees(parser, "null"))
		return fail_expecting(parser, "a field or a value");

	operand->at = parser->token.at;
	for (size_t origin = XT_FROM_TIME; origin < XT_ORIGIN_COUNT; origin++) {
		if (sees(parser, xt_origin_names[origin])) {
			operand->origin = origin;
			return advance(parser);
		}
	}
	return parse_path(parser, operand);
}

static int parse_operand(struct parser *parser, struct xt_operand *operand)
{
	if (parse_value(parser, operand))
		return -EINVAL;
	if (!sees(parser, "&"))
		return 0;
	operand->mask = allocate(parser, 1, sizeof(*operand->mask));
	return !operand->mask || advance(parser) ? -EINVAL : parse_literal(parser, operand->mask);
}

static int parse_choice(struct parser *parser, struct xt_choice *choice)
{
	if (parse_literal(parser, &choice->first))
		return -EINVAL;
	if (!sees(parser, ".."))
		return 0;
	choice->last = allocate(parser, 1, sizeof(*choice->last));
	return !choice->last || advance(parser) ? -EINVAL : parse_literal(parser, choice->last);
}

static int parse_set(struct parser *parser, struct xt_node *node)
{
	const char *closing = sees(parser, "{")	  ? "}"
			      : sees(parser, "(") ? ")"
			      : sees(parser, "[") ? "]"
						  : NULL;
	struct xt_choice **link = &node->choices;

	if (!closing)
		return fail_expecting(parser, "a set, such as {1, 4..7}");
	do {
		*link = allocate(parser, 1, sizeof(**link));
		if (!*link || advance(parser) || parse_choice(parser, *link))
			return -EINVAL;
		link = &(*link)->next;
	} while (sees(parser, ","));
	return expect(parser, closing);
}

static int parse_null(struct parser *parser, struct xt_node *node)
{
	struct xt_node *test = node->op == XT_UNEQUAL ? allocate(parser, 1, sizeof(*test)) : node;

	if (!test)
		return -ENOMEM;
	test->left = node->left;
	test->op = XT_IS_NULL;
	if (test != node)
		*node = (struct xt_node){ .op = XT_NOT, .first_child = test };
	return advance(parser);
}

/* What may follow the left operand of @node, which so far is tested for truth. */
static int parse_comparison(struct parser *parser, struct xt_node *node)
{
	if (sees(parser, "not") || sees(parser, "in")) {
		node->op = sees(parser, "not") ? XT_NOT_IN : XT_IN;
		if ((node->op == XT_NOT_IN && advance(parser)) || expect(parser, "in"))
			return -EINVAL;
		return parse_set(parser, node);
	}
	for (size_t op = XT_EQUAL; op < XT_COUNT(comparisons); op++) {
		if (sees(parser, comparisons[op]))
			node->op = op;
	}
	if (node->op == XT_IS_TRUE)
		return 0;
	if (advance(parser))
		return -EINVAL;
	if (sees(parser, "null") && (node->op == XT_EQUAL || node->op == XT_UNEQUAL))
		return parse_null(parser, node);
	if (node->op != XT_LIKE && node->op != XT_UNLIKE)
		return parse_operand(parser, &node->right);

	if (!parser->token.literal.text)
		return fail_expecting(parser, "a glob in quotes");
	node->glob_results = allocate(parser, XT_GLOB_CACHE_SIZE, sizeof(*node->glob_results));
	return node->glob_results ? parse_literal(parser, &node->right) : -ENOMEM;
}

static struct xt_node *parse_negation(struct parser *parser);

static struct xt_node *parse_nested(struct parser *parser)
{
	bool is_group = sees(parser, "(");

	if (++parser->depth > XT_MAX_NESTING) {
		(void)XT_FILTER_FAIL(parser->compiler, parser->token.at,
				     "the filter nests deeper than the limit of %d",
				     XT_MAX_NESTING);
		return NULL;
	}
	if (advance(parser))
		return NULL;

	struct xt_node *inner = is_group ? parse_list(parser, XT_ANY_OF) : parse_negation(parser);
	parser->depth--;
	if (!inner || (is_group && expect(parser, ")")))
		return NULL;
	if (is_group)
		return inner->op == XT_IS_TRUE && parse_comparison(parser, inner) ? NULL : inner;

	struct xt_node *negation = allocate(parser, 1, sizeof(*negation));
	if (negation)
		*negation = (struct xt_node){ .op = XT_NOT, .first_child = inner };
	return negation;
}

static struct xt_node *parse_negation(struct parser *parser)
{
	if (sees(parser, "(") || sees(parser, "!") || sees(parser, "not"))
		return parse_nested(parser);

	struct xt_node *test = allocate(parser, 1, sizeof(*test));
	if (!test)
		return NULL;
	test->op = XT_IS_TRUE;
	return parse_operand(parser, &test->left) || parse_comparison(parser, test) ? NULL : test;
}

static bool sees_connective(const struct parser *parser, enum xt_operator op)
{
	return op == XT_ANY_OF ? sees(parser, "||") || sees(parser, "or")
			       : sees(parser, "&&") || sees(parser, "and");
}

static struct xt_node *parse_part(struct parser *parser, enum xt_operator op)
{
	return op == XT_ANY_OF ? parse_list(parser, XT_ALL_OF) : parse_negation(parser);
}

static struct xt_node *parse_list(struct parser *parser, enum xt_operator op)
{
	struct xt_node *last = parse_part(parser, op);

	if (!last || !sees_connective(parser, op))
		return last;

	struct xt_node *list = allocate(parser, 1, sizeof(*list));
	if (!list)
		return NULL;
	*list = (struct xt_node){ .op = op, .first_child = last };
	for (; sees_connective(parser, op); last = last->next) {
		last->next = advance(parser) ? NULL : parse_part(parser, op);
		if (!last->next)
			return NULL;
	}
	return list;
}

int xt_filter_parse(struct xt_compiler *compiler)
{
	struct parser parser = { .compiler = compiler };

	compiler->filter->root = advance(&parser) ? NULL : parse_list(&parser, XT_ANY_OF);
	if (!compiler->filter->root)
		return -EINVAL;
	return parser.token.kind == XT_TOKEN_END ? 0 : fail_expecting(&parser, "&& or ||");
}
