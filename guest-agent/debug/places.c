#include "guest-agent/debug/places.h"

#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/nearest.h"
#include "formats/ctf/socket.h"
#include "guest-agent/debug/lines.h"
#include "guest-agent/os/names.h"

struct search {
	const struct xt_debuggee *debuggee;
	char scope[256]; /* before the colon: a library, a source file, or nothing */
	const char *name;
	struct xt_places *places;

	struct xt_mapping *mapping; /* that is being searched */
	struct xt_nearest nearest;
	bool has_too_many;
	bool is_indirect;
	bool has_library;
	bool has_source;
	bool is_program_stripped;
	bool has_program_lines;
};

static struct xt_image *load(const struct xt_debuggee *debuggee, struct xt_mapping *mapping)
{
	struct xt_image *image =
		mapping->path && *mapping->path == '/'
			? xt_maps_find_image(debuggee->maps, mapping, debuggee->images)
			: NULL;

	if (image)
		xt_images_load(debuggee->images, image);
	return image && image->elf ? image : NULL;
}

/* What to add to the file's addresses. Its code may begin later than its mapping does. */
static uint64_t find_bias(const struct xt_mapping *mapping)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(mapping->image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    segment.p_offset + segment.p_filesz > mapping->offset)
			return mapping->start - mapping->offset + segment.p_offset -
			       segment.p_vaddr;
	}
	return 0;
}

static bool is_program(const struct xt_debuggee *debuggee, const struct xt_mapping *mapping)
{
	return mapping->path && strcmp(mapping->path, debuggee->program) == 0;
}

/* "libc" means libc.so.6 too. */
static bool is_called(const struct xt_mapping *mapping, const char *name)
{
	const char *base = strrchr(mapping->path, '/') + 1;
	size_t len = strlen(name);

	return strcmp(mapping->path, name) == 0 ||
	       (strncmp(base, name, len) == 0 && (!base[len] || base[len] == '.'));
}

static void describe(const struct xt_image *image, uint64_t address, struct xt_places *places)
{
	struct xt_buffer frames = { 0 };
	struct xt_socket_frame frame;
	char line[16] = "";

	xt_image_name(image, address, &frames);

	struct xt_span rest = xt_buffer_borrow(&frames);
	if (xt_socket_take_frame(&rest, &frame)) {
		if (frame.line)
			snprintf(line, sizeof(line), ":%" PRIu32, frame.line);
		snprintf(places->where, sizeof(places->where), "%.100s%s%.130s%s", frame.function,
			 *frame.function ? " at " : "", frame.file, line);
	}
	xt_buffer_release(&frames);
}

static void add_place(struct search *search, uint64_t in_file)
{
	const struct xt_image *image = search->mapping->image;
	struct xt_places *places = search->places;
	uint64_t bias = find_bias(search->mapping);
	struct xt_place place = { .address = in_file + bias };

	for (size_t i = 0; i < places->count; i++) {
		if (places->list[i].address == place.address)
			return;
	}
	search->has_too_many |= places->count == XT_MAX_PLACES;
	if (search->has_too_many)
		return;

	/* Without symbols, an address that a user gives is taken for an entry. */
	struct xt_function function = xt_image_find_function(image, in_file);
	uint64_t body = function.address == in_file ? xt_lines_find_body(image, in_file) : 0;
	place.is_entry = !function.name || function.address == in_file;
	place.body = body ? body + bias : 0;
	if (!places->count)
		describe(image, in_file, places);
	places->list[places->count++] = place;
}

static void take_function(void *context, const struct xt_function *function)
{
	struct search *search = context;

	if (strcmp(function->name, search->name) != 0)
		xt_nearest_offer(&search->nearest, function->name);
	else if (function->is_indirect)
		search->is_indirect = true;
	else
		add_place(search, function->address);
}

static void seek_function(struct search *search, const struct xt_image *image)
{
	if (*search->scope && !is_called(search->mapping, search->scope))
		return;
	search->has_library = true;
	if (!xt_image_walk_functions(image, take_function, search))
		search->is_program_stripped |= is_program(search->debuggee, search->mapping);
}

static void seek_line(struct search *search, const struct xt_image *image)
{
	struct xt_line_search found = xt_lines_find(
		image, search->scope, (int)xt_min(strtoul(search->name, NULL, 10), 1 << 30));

	search->has_program_lines |= image->dwarf && is_program(search->debuggee, search->mapping);
	search->has_source |= found.has_file;
	search->has_too_many |= found.count > XT_MAX_PLACES;
	for (size_t i = 0; i < xt_min(found.count, XT_MAX_PLACES); i++)
		add_place(search, found.addresses[i]);
}

/* The program first, and then its libraries, up to the first file that has the place. */
static void visit_files(struct search *search,
			void (*seek)(struct search *search, const struct xt_image *image))
{
	const struct xt_maps *maps = search->debuggee->maps;

	for (size_t i = 0; i < 2 * maps->count && !search->places->count; i++) {
		bool wants_program = i < maps->count;

		search->mapping = &maps->mappings[wants_program ? i : i - maps->count];

		bool has_turn = is_program(search->debuggee, search->mapping) == wants_program;
		const struct xt_image *image =
			has_turn ? load(search->debuggee, search->mapping) : NULL;
		if (image)
			seek(search, image);
	}
}

static int refuse_library(const struct search *search, struct xt_error *err)
{
	return XT_FAIL(err, ENOENT, "break-no-file",
		       "%.200s has loaded nothing that is called %.100s", search->debuggee->program,
		       search->scope);
}

static int find_function(struct search *search, struct xt_error *err)
{
	const char *program = search->debuggee->program;

	search->nearest.typed = search->name;
	visit_files(search, seek_function);
	if (search->places->count)
		return 0;
	if (!search->has_library)
		return refuse_library(search, err);
	if (search->is_indirect)
		return XT_FAIL(
			err, EINVAL, "break-no-symbol",
			"%.100s only chooses among several versions as the program starts; name one of those",
			search->name);
	if (search->is_program_stripped)
		return XT_FAIL(
			err, ENOENT, "break-stripped",
			"%.200s is stripped, and neither it nor a library exports \"%.100s\"; install its debugging data under " XT_BUILD_ID_DIR
			", or give the address that an unstripped copy shows",
			program, search->name);
	return XT_FAIL(
		err, ENOENT, "break-no-symbol",
		"there is no function \"%.100s\" in %.200s%s, unless it was inlined everywhere%s",
		search->name, *search->scope ? search->scope : program,
		*search->scope ? "" : " or its libraries", xt_nearest_hint(&search->nearest).text);
}

static int find_line(struct search *search, struct xt_error *err)
{
	const char *program = search->debuggee->program;

	visit_files(search, seek_line);
	if (search->places->count)
		return 0;
	if (search->has_source)
		return XT_FAIL(err, ENOENT, "break-no-line",
			       "%.200s has no code at or after line %.20s", search->scope,
			       search->name);
	if (!search->has_program_lines)
		return XT_FAIL(
			err, ENOENT, "break-stripped",
			"%.200s has no table of lines, and no library has %.200s; build it with -g, install its debugging data under " XT_BUILD_ID_DIR
			", or name a function",
			program, search->scope);
	return XT_FAIL(err, ENOENT, "break-no-line",
		       "neither %.200s nor its libraries were compiled from a file %.200s", program,
		       search->scope);
}

/* An address is as `nm` shows it; or else, if no library is named, as the process has it. */
static bool locate(struct search *search, struct xt_mapping *mapping, uint64_t *address)
{
	const struct xt_debuggee *debuggee = search->debuggee;

	if (!load(debuggee, mapping))
		return false;

	uint64_t bias = find_bias(mapping);
	bool is_meant =
		*search->scope ? is_called(mapping, search->scope) : is_program(debuggee, mapping);
	search->has_library |= is_meant;
	if (is_meant && xt_maps_search(debuggee->maps, *address + bias) == mapping)
		return true;
	if (*search->scope || xt_maps_search(debuggee->maps, *address) != mapping)
		return false;
	*address -= bias;
	return true;
}

static int find_address(struct search *search, struct xt_error *err)
{
	const struct xt_debuggee *debuggee = search->debuggee;
	char *end;
	uint64_t address = strtoull(search->name, &end, 16);

	for (size_t i = 0; !*end && !search->mapping && i < debuggee->maps->count; i++) {
		if (locate(search, &debuggee->maps->mappings[i], &address))
			search->mapping = &debuggee->maps->mappings[i];
	}
	if (!*end && !search->has_library)
		return refuse_library(search, err);
	if (!search->mapping)
		return XT_FAIL(err, EINVAL, "break-no-code",
			       "%.40s is no address in the code of %.200s", search->name,
			       *search->scope ? search->scope : debuggee->program);

	const struct xt_image *image = search->mapping->image;
	if (!debuggee->allows_any_address &&
	    xt_image_find_function(image, address).address != address &&
	    !xt_lines_has_boundary(image, address))
		return XT_FAIL(
			err, EPERM, "break-not-allowed",
			"nothing shows that an instruction begins at %.40s, and a trap inside one would crash the program; the agent's owner can set \"uprobe-offsets = yes\"",
			search->name);
	add_place(search, address);
	return 0;
}

int xt_places_find(const struct xt_debuggee *debuggee, const char *text, struct xt_places *places,
		   struct xt_error *err)
{
	const char *colon = strrchr(text, ':');
	struct search search = { debuggee, .name = colon ? colon + 1 : text, .places = places };
	bool is_line = colon && *search.name && !search.name[strspn(search.name, XT_DIGITS)];

	*places = (struct xt_places){ 0 };
	if (strstr(text, "::"))
		return XT_FAIL(
			err, EINVAL, "break-no-symbol",
			"give a C++ function by its mangled name, as `nm` shows it, or by FILE:LINE");
	snprintf(search.scope, sizeof(search.scope), "%.*s", colon ? (int)(colon - text) : 0, text);

	int result = is_line				      ? find_line(&search, err)
		     : strncasecmp(search.name, "0x", 2) == 0 ? find_address(&search, err)
							      : find_function(&search, err);
	if (search.has_too_many)
		return XT_FAIL(err, E2BIG, "limit",
			       "%.200s has more than the limit of %d copies; give an address", text,
			       XT_MAX_PLACES);
	return result;
}

static uint64_t find_section(Elf *elf, const char *wanted)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return 0;
	for (Elf_Scn *section = elf_nextscn(elf, NULL); section && gelf_getshdr(section, &header);
	     section = elf_nextscn(elf, section)) {
		if (strcmp(elf_strptr(elf, names, header.sh_name) ?: "", wanted) == 0)
			return header.sh_addr;
	}
	return 0;
}

uint64_t xt_places_find_section(const struct xt_debuggee *debuggee, const char *name)
{
	XT_EACH (mapping, debuggee->maps->mappings, debuggee->maps->count) {
		const struct xt_image *image = load(debuggee, mapping);
		uint64_t address = image ? find_section(image->elf, name) : 0;

		if (address)
			return address + find_bias(mapping);
	}
	return 0;
}
