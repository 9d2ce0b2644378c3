#include "guest-agent/os/names.h"

#include <dwarf.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/ctf/socket.h"

enum {
	/* So that the deepest stack is far smaller than an event may be. */
	MAX_NAME_BYTES = 255,
};

/* Long names are cut: a function keeps its start, and a file its end. */
static void add_frame(struct xt_buffer *frames, const char *function, const char *file,
		      uint32_t line)
{
	char start[MAX_NAME_BYTES + 1];
	size_t len = strlen(file);

	snprintf(start, sizeof(start), "%s", function ? function : "");
	xt_socket_add_frame(frames, &(struct xt_socket_frame){
					    .function = start,
					    .file = file + len - xt_min(len, MAX_NAME_BYTES),
					    .line = line,
				    });
}

static void walk_table(Elf *elf, Elf_Scn *table, size_t names, xt_function_taker *take,
		       void *context)
{
	Elf_Data *data = elf_getdata(table, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		bool is_function =
			(type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF;
		const struct xt_function function = {
			is_function ? elf_strptr(elf, names, symbol.st_name) : NULL,
			symbol.st_value, symbol.st_size, type == STT_GNU_IFUNC
		};

		if (function.name)
			take(context, &function);
	}
}

bool xt_elf_walk_functions(Elf *elf, xt_function_taker *take, void *context)
{
	bool has_all = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			walk_table(elf, section, header.sh_link, take, context);
		has_all |= header.sh_type == SHT_SYMTAB;
	}
	return has_all;
}

bool xt_image_walk_functions(const struct xt_image *image, xt_function_taker *take, void *context)
{
	bool has_all = xt_elf_walk_functions(image->elf, take, context);

	return xt_elf_walk_functions(image->debug_elf, take, context) || has_all;
}

struct lookup {
	uint64_t address;
	struct xt_function best;
};

/* Of send, __send and __libc_send, the one that programs call. */
static void keep_plainest(void *context, const struct xt_function *function)
{
	struct lookup *lookup = context;
	const char *best = lookup->best.name;

	if (lookup->address - function->address < function->size &&
	    (!best || strspn(function->name, "_") < strspn(best, "_")))
		lookup->best = *function;
}

struct xt_function xt_image_find_function(const struct xt_image *image, uint64_t address)
{
	struct lookup lookup = { address };

	xt_image_walk_functions(image, keep_plainest, &lookup);
	return lookup.best;
}

bool xt_image_find_unit(const struct xt_image *image, uint64_t address, Dwarf_Die *unit)
{
	Dwarf *dwarf = image->dwarf;
	Dwarf_CU *at = NULL;

	if (!dwarf)
		return false;
	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	/* That needs .debug_aranges, which clang and Go leave out. */
	while (dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL) == 0) {
		if (dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
}

/* Make @place the line at which the function of @inlined was called. */
static void go_to_call(Dwarf_Die *unit, Dwarf_Die *inlined, struct xt_socket_frame *place)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file;
	Dwarf_Word line;
	const char *path = NULL;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		path = dwarf_filesrc(files, file, NULL, NULL);
	place->file = path ? path : "";
	place->line = path ? line : 0;
}

/* Add the inlined functions at @address, and leave in @place what has them. */
static void add_inlined(Dwarf_Die *unit, uint64_t address, struct xt_socket_frame *place,
			struct xt_buffer *frames)
{
	Dwarf_Die *lexical = NULL;
	Dwarf_Die *scopes = NULL;
	/* dwarf_getscopes() gives the scopes of an inlined function's definition, not its call. */
	int count = dwarf_getscopes(unit, address, &lexical) > 0
			    ? dwarf_getscopes_die(&lexical[0], &scopes)
			    : 0;

	for (int i = 0; i < count && i < XT_SOCKET_MAX_FRAMES; i++) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag == DW_TAG_subprogram) {
			place->function = dwarf_diename(&scopes[i]);
			break;
		}
		if (tag == DW_TAG_inlined_subroutine) {
			add_frame(frames, dwarf_diename(&scopes[i]), place->file, place->line);
			go_to_call(unit, &scopes[i], place);
		}
	}
	free(lexical);
	free(scopes);
}

void xt_image_name(const struct xt_image *image, uint64_t address, struct xt_buffer *frames)
{
	struct xt_socket_frame place = { 0 };
	struct xt_buffer in_binary = { 0 };
	Dwarf_Die unit;
	Dwarf_Line *row =
		xt_image_find_unit(image, address, &unit) ? dwarf_getsrc_die(&unit, address) : NULL;
	int line;

	if (row && dwarf_lineno(row, &line) == 0)
		place = (struct xt_socket_frame){ .file = dwarf_linesrc(row, NULL, NULL),
						  .line = line };
	if (place.file) {
		add_inlined(&unit, address, &place, frames);
	} else {
		xt_buffer_printf(&in_binary, "%s+0x%" PRIx64, image->path, address);
		place = (struct xt_socket_frame){ .file = xt_buffer_borrow_text(&in_binary) };
	}
	if (!place.function)
		place.function = xt_image_find_function(image, address).name;
	add_frame(frames, place.function, place.file, place.line);
	xt_buffer_release(&in_binary);
}
