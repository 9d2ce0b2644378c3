/* Any text as the value of each kind of option. What is accepted must survive being respelled. */
#include <stdlib.h>

#include "dom0/analysis/flows/selector.h"
#include "dom0/export/formatting.h"
#include "dom0/trace/instant.h"
#include "formats/base/domain_match.h"
#include "formats/base/options.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"
#include "tests/fuzz/support/checks.h"

/* It clears @err for the next call. */
static bool is_accepted(int result, struct xt_error *err)
{
	if (result) {
		assert(result == -EINVAL);
		check_error(err);
	}
	*err = (struct xt_error){ 0 };
	return result == 0;
}

static void check_amounts(const char *text, struct xt_error *err)
{
	uint64_t count = 0;
	uint64_t amount = 0;
	bool is_count = is_accepted(xt_parse_count(text, &count, err), err);

	/* A plain count is also a size and a duration. */
	bool is_size = is_accepted(xt_parse_size(text, 1, &amount, err), err);
	assert(!is_count || (is_size && amount == count));
	assert(!is_size || xt_format_size(amount).text[0]);

	bool is_duration = is_accepted(xt_parse_duration(text, 1, &amount, err), err);
	assert(!is_count || (is_duration && amount == count));
	assert(!is_duration || xt_format_duration(amount).text[0]);

	if (is_accepted(xt_parse_size(text, XT_KIB, &amount, err), err) && is_count)
		assert(amount / XT_KIB == count);
	if (is_accepted(xt_parse_rate(text, &amount, err), err) && is_count)
		assert(amount == count);
}

static void check_cpus(const char *text, uint32_t cpu_count, struct xt_error *err)
{
	struct xt_buffer spellings[2] = { 0 };
	struct xt_cpuset set;

	if (!is_accepted(xt_cpuset_parse(text, cpu_count, &set, err), err))
		return;
	assert(xt_cpuset_count(&set) && xt_cpuset_next(&set, cpu_count) == XT_MAX_CPUS);
	xt_cpuset_format_list(&set, &spellings[0]);
	xt_cpuset_format_mask(&set, &spellings[1]);
	for (size_t i = 0; i < XT_COUNT(spellings); i++) {
		struct xt_cpuset again;

		int result = xt_cpuset_parse(xt_buffer_borrow_text(&spellings[i]), cpu_count,
					     &again, err);
		assert(result == 0 && memcmp(&again, &set, sizeof(set)) == 0);
		xt_buffer_release(&spellings[i]);
	}
}

static void check_classes(const char *text, struct xt_error *err)
{
	struct xt_event_choice choice = { 0 };
	struct xt_event_choice again = { 0 };
	struct xt_buffer names = { 0 };

	if (!is_accepted(xt_event_choice_add(&choice, text, err), err))
		return;

	uint64_t selection = xt_event_choice_selection(&choice);
	assert(!(selection & ~xt_selection_of_mask(xt_selection_to_mask(selection))));
	xt_selection_format(selection, &names);
	/* A number may choose what has no name. */
	if (!choice.mask) {
		int result = xt_event_choice_add(&again, xt_buffer_borrow_text(&names), err);

		assert(result == 0 && xt_event_choice_selection(&again) == selection);
	}
	xt_buffer_release(&names);
}

static void check_instant(const char *text, struct xt_error *err)
{
	struct xt_instant instant;

	if (is_accepted(xt_parse_instant(text, &instant, err), err))
		assert(instant.is_given && instant.counts_from_end == (*text == '-'));
}

static void check_release(const char *text, struct xt_error *err)
{
	uint32_t release = 0;

	if (is_accepted(xt_parse_release(text, &release, err), err))
		assert(release >= XT_RELEASE(1, 0) && release >> 16 == strtoull(text, NULL, 10));
}

static void check_mhz(const char *text, struct xt_error *err)
{
	double mhz = 0;

	if (is_accepted(xt_formatting_parse_mhz(text, &mhz, err), err) && !strchr(text, '_'))
		assert(mhz == strtod(text, NULL));
}

static void check_place(const char *text, struct xt_error *err)
{
	struct xt_selector place = { 0 };

	if (is_accepted(xt_event_name_parse(text, &place.event, err), err))
		assert(*place.event.node && text[strlen(place.event.node)] == '@');
	if (is_accepted(xt_selector_set_process(&place, text, err), err))
		assert(*place.process && strncmp(text, place.node, strlen(place.node)) == 0);
}

static void check_domains(const char *text, struct xt_error *err)
{
	const struct xt_domain_ref domains[] = {
		{ 1, "a, b", "11111111-2222-3333-4444-555555555555" },
		{ 2, "a" },
		{ 3, text, text },
	};
	struct xt_domain_search search = { text };
	struct xt_words words = { 0 };

	if (xt_domain_list_split(text, domains, XT_COUNT(domains), &words, err))
		check_error(err);
	XT_EACH (word, words.list, words.count)
		assert(**word && strstr(text, *word));
	xt_words_release(&words);
	XT_EACH (domain, domains, XT_COUNT(domains))
		xt_domain_search_offer(&search, domain);
	assert(!*text == !search.guest_count);
	if (xt_domain_search_check(&search, err))
		check_error(err);
	*err = (struct xt_error){ 0 };
}

enum {
	MAX_WORDS = 32,
};

struct values {
	bool flag;
	const char *text;
	uint64_t count;
	uint64_t bytes;
	uint64_t ns;
	unsigned int choice;
	struct xt_texts operands;
	struct xt_words forwarded;
};

static bool parse_words(struct values *values, int argc, char **argv)
{
	static const char *const choices[] = { "one", "two", NULL };
	struct xt_option options[] = {
		{ 'f', "flag", NULL, "", .flag = &values->flag },
		{ 't', "text", "T", "", .text = &values->text, .min = 1, .max = 8 },
		{ 'c', "count", "N", "", true, .count = &values->count, .max = 99 },
		{ 0, "choice", "C", "", .choice = &values->choice, .choices = choices },
		{ 0, "size", "S", "", .bytes = &values->bytes, .min = XT_KIB },
		{ 0, "time", "T", "", .ns = &values->ns, .unit = 1 },
		{ 0, XT_OPERANDS, .texts = &values->operands },
		{ 0 },
	};
	struct xt_options_fault fault;

	for (struct xt_option *option = options; *option->name; option++)
		option->forwarded = &values->forwarded;
	xt_words_add(&values->forwarded, "command");

	enum xt_options_outcome outcome = xt_options_parse(options, argc, argv, &fault);
	if (outcome >= XT_OPTIONS_UNKNOWN) {
		check_error(&fault.err);
		assert(fault.word);
	}
	return outcome == XT_OPTIONS_PARSED;
}

/* The text, split at spaces, is a command line. Its forwarded words must mean the same. */
static void check_command_line(char *text)
{
	char *argv[MAX_WORDS + 1] = { "command" };
	struct values typed = { 0 };
	struct values again = { 0 };
	int argc = 1;

	while (text && argc < MAX_WORDS)
		argv[argc++] = strsep(&text, " ");
	if (parse_words(&typed, argc, argv)) {
		bool is_parsed =
			parse_words(&again, (int)typed.forwarded.count, typed.forwarded.list);

		assert(is_parsed && !again.operands.count);
		assert(typed.count <= 99 && (!typed.bytes || typed.bytes >= XT_KIB));
		assert(typed.flag == again.flag && typed.count == again.count &&
		       typed.bytes == again.bytes && typed.ns == again.ns &&
		       typed.choice == again.choice);
		assert(strcmp(typed.text ?: "", again.text ?: "") == 0);
	}
	free(typed.operands.list);
	xt_words_release(&typed.forwarded);
	xt_words_release(&again.forwarded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = copy_text(data, size);
	struct xt_error err = { 0 };

	check_amounts(text, &err);
	check_cpus(text, 1, &err);
	check_cpus(text, 13, &err);
	check_cpus(text, XT_MAX_CPUS, &err);
	check_classes(text, &err);
	check_instant(text, &err);
	check_release(text, &err);
	check_mhz(text, &err);
	check_place(text, &err);
	check_domains(text, &err);
	check_command_line(text);
	free(text);
	return 0;
}
