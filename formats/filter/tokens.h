/* The words and signs of a filter. */
#pragma once

#include "formats/filter/tree.h"

enum xt_token_kind {
	XT_TOKEN_END,
	XT_TOKEN_NAME,
	XT_TOKEN_SIGN,
	XT_TOKEN_LITERAL, /* a number or a text in quotes */
};

struct xt_token {
	enum xt_token_kind kind;
	size_t at;
	size_t len;
	struct xt_scalar literal;
};

/* Replace @token, which starts zeroed, with the one after it. */
int xt_token_advance(struct xt_compiler *compiler, struct xt_token *token);

/* Whether it is the name or sign @word, in either case. */
bool xt_token_is(const struct xt_compiler *compiler, const struct xt_token *token,
		 const char *word);
