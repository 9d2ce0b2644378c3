/* Names and texts in a generated header. */
#include <ctype.h>
#include <fnmatch.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/text.h"
#include "formats/gen/header.h"

struct claim {
	const char *name;
	const void *owner;
};

/* The keywords of C and C++, and the macros that any program may have. */
static const char reserved[] =
	" alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
	" co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
	" decltype default delete do double dynamic_cast else enum explicit export extern false float"
	" for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr"
	" operator or or_eq private protected public register reinterpret_cast requires restrict"
	" return short signed sizeof static static_assert static_cast struct switch template this"
	" thread_local throw true try typedef typeid typename typeof union unsigned using virtual"
	" void volatile while xor xor_eq NULL EOF errno stdin stdout stderr unix linux i386 complex"
	" noreturn typeof_unqual contract_assert ";

/* Other macros and types of the included headers, and names that later versions may add. */
static const char *const reserved_patterns[] = {
	"xt_*",
	"xentrail_*",
	"XENTRAIL_*",
	"?*_t",
	"?(U)INT@(+([0-9])|_LEAST+([0-9])|_FAST+([0-9])|MAX|PTR)_@(MIN|MAX|WIDTH)",
	"@(PTRDIFF|SIG_ATOMIC|SIZE|WCHAR|WINT)_@(MIN|MAX|WIDTH)",
	"@(BIG|LITTLE|PDP)_ENDIAN",
	"@(BYTE_ORDER|FD_SETSIZE|NFDBITS)",
};

const char *xt_header_text(struct xt_header *header, const char *format, ...)
{
	char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	int len = vasprintf(&text, format, arguments);
	va_end(arguments);

	const char *copy = len < 0 ? NULL : xt_arena_copy_text(&header->arena, text, len);
	if (len >= 0)
		free(text);
	if (!copy && !header->result)
		header->result = XT_FAIL_MEMORY(header->err);
	return copy ?: "";
}

void xt_header_refuse(struct xt_header *header, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!header->result)
		header->result = XT_FAIL(header->err, EINVAL, "bad-tracepoint", "%s%s%s",
					 header->event ?: "", header->event ? ": " : "", text);
}

static int compare_claims(const void *first, const void *second)
{
	return strcmp(((const struct claim *)first)->name, ((const struct claim *)second)->name);
}

bool xt_header_claim(struct xt_header *header, const char *name, const void *owner)
{
	struct claim *claim = xt_arena_allocate(&header->arena, 1, sizeof(*claim));
	struct claim **first = NULL;

	if (claim) {
		*claim = (struct claim){ name, owner };
		first = tsearch(claim, &header->names, compare_claims);
	}
	if (!first && !header->result)
		header->result = XT_FAIL_MEMORY(header->err);
	if (first && (*first)->owner != owner)
		xt_header_refuse(header, "two things would be called %s in C; rename one", name);
	return first && *first == claim;
}

void xt_header_release(struct xt_header *header)
{
	tdestroy(header->names, xt_arena_keep);
	xt_buffer_release(&header->types);
	xt_arena_release(&header->arena);
}

static bool is_reserved(const char *name)
{
	char word[XT_MAX_NAME_BYTES + 3];

	for (size_t i = 0; i < XT_COUNT(reserved_patterns); i++) {
		if (fnmatch(reserved_patterns[i], name, FNM_EXTMATCH) == 0)
			return true;
	}
	snprintf(word, sizeof(word), " %s ", name);
	return strstr(reserved, word);
}

static const char *make_safe(struct xt_header *header, const char *name)
{
	/* These are the compiler's, whatever follows. */
	if (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1])))
		return xt_header_text(header, "arg%s", name);
	return is_reserved(name) ? xt_header_text(header, "%s_", name) : name;
}

static const char *name_case(struct xt_header *header, const struct xt_member *choices,
			     const struct xt_member *choice)
{
	if (!choice->tag_count)
		return "otherwise";

	uint64_t tag = *choice->tags;
	const struct xt_name *name = choices->names ? xt_names_find(choices->names, tag) : NULL;
	if (name)
		return make_safe(header, name->text);
	if (choices->is_signed && (int64_t)tag < 0)
		return xt_header_text(header, "case_minus_%ju", (uintmax_t)-tag);
	return xt_header_text(header, "case_%ju", (uintmax_t)tag);
}

const char *xt_header_name_member(struct xt_header *header, const struct xt_member *whole,
				  size_t place)
{
	const struct xt_member *member = &whole->members[place];
	unsigned int number = 1;

	if (member->name)
		return make_safe(header, member->name);
	if (member->kind == XT_CASE)
		return name_case(header, whole, member);
	for (size_t i = 0; i < place; i++)
		number += !whole->members[i].name && whole->members[i].kind == member->kind;
	if (member->kind == XT_PADDING)
		return xt_header_text(header, "xt_pad%u", number);
	return number == 1 ? "as" : xt_header_text(header, "as%u", number);
}

void xt_header_add_comment(struct xt_buffer *out, const char *text, const char *before,
			   const char *after)
{
	struct xt_buffer safe = { 0 };

	if (!text || !*text)
		return;
	xt_text_escape(&safe, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(out, "%s/* ", before);
	for (size_t i = 0; i < safe.len; i++) {
		/* It must neither end the comment, nor look like the start of one or a trigraph. */
		xt_buffer_add(out, " ",
			      i && (memcmp(safe.data + i - 1, "*/", 2) == 0 ||
				    memcmp(safe.data + i - 1, "/*", 2) == 0 ||
				    memcmp(safe.data + i - 1, "??", 2) == 0));
		xt_buffer_add(out, &safe.data[i], 1);
	}
	xt_buffer_printf(out, " */%s", after);
	out->failed |= safe.failed;
	xt_buffer_release(&safe);
}
