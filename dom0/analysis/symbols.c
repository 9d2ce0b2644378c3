#include "dom0/analysis/symbols.h"

#include <ctype.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/buffer.h"

enum {
	MAX_SYMBOLS = 4 * 1024 * 1024,
	MAX_NAME_BYTES = 256 * 1024 * 1024, /* of all together */
	MAX_LINE_BYTES = 16 * 1024,
	/*
	 * A symbol with no size reaches to the next, within this bound. Without it, a kernel's
	 * per-CPU offsets, which lie near 0, would name all of user space.
	 */
	MAX_REACH = 1024 * 1024,
	PAGE_BYTES = 4096,
};

#define BLANKS " \t\r\n"

struct symbol {
	uint64_t address;
	uint64_t size; /* 0 if the file does not say */
	uint32_t name; /* its offset among the names */
	bool is_global;
};

struct xt_symbols {
	struct symbol *all; /* by address, one at each */
	size_t count;
	struct xt_buffer names;
};

static int add_symbol(struct xt_symbols *symbols, struct symbol symbol, const char *name,
		      struct xt_error *err)
{
	if (symbols->count == MAX_SYMBOLS || symbols->names.len > MAX_NAME_BYTES)
		return XT_FAIL(err, E2BIG, "limit",
			       "more than %d symbols, or %d MiB of names; keep only the functions",
			       MAX_SYMBOLS, MAX_NAME_BYTES >> 20);

	symbol.name = symbols->names.len;
	xt_buffer_add(&symbols->names, name, strlen(name) + 1);
	if (symbols->names.failed || !XT_APPEND(symbols->all, symbols->count, symbol))
		return XT_FAIL_MEMORY(err);
	return 0;
}

static int fail_elf(struct xt_error *err)
{
	return XT_FAIL(err, EBADMSG, "bad-symbols",
		       "cannot read it as ELF (%s); give a whole file, and not a pipe",
		       elf_errmsg(-1));
}

static bool names_an_address(const GElf_Sym *entry)
{
	int type = GELF_ST_TYPE(entry->st_info);

	return entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS &&
	       (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT ||
		type == STT_NOTYPE);
}

static int read_elf_table(struct xt_symbols *symbols, Elf *elf, Elf_Scn *section, size_t strings,
			  struct xt_error *err)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym entry;
	int result = 0;

	if (!data)
		return fail_elf(err);
	for (int i = 0; !result && gelf_getsym(data, i, &entry); i++) {
		if (!names_an_address(&entry))
			continue;

		const char *name = elf_strptr(elf, strings, entry.st_name);
		struct symbol symbol = { entry.st_value, entry.st_size, 0,
					 GELF_ST_BIND(entry.st_info) == STB_GLOBAL };
		if (!name)
			return fail_elf(err);
		if (*name)
			result = add_symbol(symbols, symbol, name, err);
	}
	return result;
}

/* @elf is NULL if libelf refused the file, and gelf_getehdr() then fails. */
static int read_elf(struct xt_symbols *symbols, Elf *elf, struct xt_error *err)
{
	Elf_Scn *section = NULL;
	GElf_Ehdr file_header;
	GElf_Shdr header;
	int result = 0;

	if (!gelf_getehdr(elf, &file_header))
		return fail_elf(err);
	if (file_header.e_type == ET_REL)
		return XT_FAIL(err, EBADMSG, "bad-symbols",
			       "a module or an object file has no addresses until it is loaded; "
			       "give a copy of the guest's /proc/kallsyms");

	while (!result && (section = elf_nextscn(elf, section))) {
		if (!gelf_getshdr(section, &header))
			return fail_elf(err);
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			result = read_elf_table(symbols, elf, section, header.sh_link, err);
	}
	return result;
}

static int fail_line(struct xt_error *err, const char *cause)
{
	return XT_FAIL(
		err, EBADMSG, "bad-symbols",
		"%s; a System.map, like the output of nm, has lines such as \"ffffffff81000000 T _text\"",
		cause);
}

static bool parse_address(const char *text, uint64_t *address)
{
	char *end;

	errno = 0;
	*address = strtoull(text, &end, 16);
	return isxdigit((unsigned char)*text) && !*end && !errno;
}

/* A name may have spaces. A tab follows it, with [MODULE] in kallsyms or a line in `nm -l`. */
static const char *take_name(char *rest)
{
	char *name = rest + strspn(rest, BLANKS);
	size_t len = strcspn(name, "\t\r\n");
	size_t word_len = strcspn(name, BLANKS);
	const char *next = name + word_len + strspn(name + word_len, " ");

	while (len && name[len - 1] == ' ')
		len--;
	/* A terminal turns the tab into spaces. */
	if (*next == '[' && next + strcspn(next, BLANKS "]") + 1 == name + len)
		len = word_len;
	name[len] = '\0';
	return name;
}

/* ADDRESS [SIZE] TYPE NAME. */
static int read_line(struct xt_symbols *symbols, char *line, struct xt_error *err)
{
	const char *line_end = line + strcspn(line, "\r");
	struct symbol symbol = { 0 };
	char *rest;

	if (line_end[strspn(line_end, BLANKS)])
		return XT_FAIL(err, EBADMSG, "bad-symbols",
			       "its lines end in CR alone; convert them to LF");

	const char *address = strtok_r(line, BLANKS, &rest);
	/* nm leaves out the address of an undefined symbol. */
	if (!address || (!address[1] && strchr("Uvw", *address)))
		return 0;
	if (!parse_address(address, &symbol.address))
		return fail_line(err, "it does not begin with a hexadecimal address of 64 bits");

	const char *type = strtok_r(NULL, BLANKS, &rest);
	if (type && type[1] && parse_address(type, &symbol.size))
		type = strtok_r(NULL, BLANKS, &rest);
	const char *name = type ? take_name(rest) : "";
	if (!*name || type[1])
		return fail_line(err, "no letter and name follow the address");
	if (toupper((unsigned char)*type) == 'A')
		return 0;
	symbol.is_global = isupper((unsigned char)*type);
	return add_symbol(symbols, symbol, name, err);
}

static void skip_rest_of_line(FILE *file)
{
	for (int character = 0; character != '\n' && character != EOF;)
		character = getc(file);
}

static int read_text(struct xt_symbols *symbols, FILE *file, struct xt_error *err)
{
	const size_t mark_bytes = strlen(XT_BYTE_ORDER_MARK);
	char line[MAX_LINE_BYTES];

	for (size_t number = 1; fgets(line, sizeof(line), file); number++) {
		bool has_mark = !strncmp(line, XT_BYTE_ORDER_MARK, mark_bytes);
		bool is_complete = strchr(line, '\n') || feof(file);
		int result;

		/* The name of a C++ template can be of any length, and its start will do. */
		if (is_complete || strlen(line) == sizeof(line) - 1)
			result = read_line(symbols, has_mark ? line + mark_bytes : line, err);
		else
			result =
				XT_FAIL(err, EBADMSG, "bad-symbols",
					"it is neither ELF nor a line of UTF-8; unpack the file if "
					"it is compressed, and convert it if it is UTF-16");
		if (result) {
			xt_error_prefix(err, "line %zu", number);
			return result;
		}
		if (!is_complete)
			skip_rest_of_line(file);
	}
	return ferror(file) ? XT_FAIL_ERRNO(err, "cannot-read", "cannot read it") : 0;
}

/* Of several at one address, the first is the one to show. */
static int compare_symbols(const void *first, const void *second)
{
	const struct symbol *a = first, *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;
	if (a->is_global != b->is_global)
		return a->is_global ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

static int sort_symbols(struct xt_symbols *symbols, struct xt_error *err)
{
	struct symbol *all = symbols->all;
	size_t kept = 1;

	if (!symbols->count)
		return XT_FAIL(
			err, ENODATA, "no-symbols",
			"it has no symbols; give an ELF file that is whole and not stripped, "
			"a System.map, or a copy of the guest's /proc/kallsyms");

	XT_SORT(all, symbols->count, compare_symbols);
	if (!all[symbols->count - 1].address)
		return XT_FAIL(err, ENODATA, "no-symbols",
			       "every address is 0; copy /proc/kallsyms as root");

	for (size_t i = 1; i < symbols->count; i++)
		if (all[i].address != all[kept - 1].address)
			all[kept++] = all[i];
	symbols->count = kept;
	return 0;
}

static int read_file(struct xt_symbols *symbols, FILE *file, struct xt_error *err)
{
	/* ungetc() guarantees only one byte, which is enough: no text begins with that of ELF. */
	bool is_elf = ungetc(getc(file), file) == ELFMAG0;

	elf_version(EV_CURRENT);

	Elf *elf = is_elf ? elf_begin(fileno(file), ELF_C_READ, NULL) : NULL;
	int result = is_elf ? read_elf(symbols, elf, err) : read_text(symbols, file, err);
	elf_end(elf);
	return result ?: sort_symbols(symbols, err);
}

int xt_symbols_load(const char *path, struct xt_symbols **out, struct xt_error *err)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);

	struct xt_symbols *symbols = calloc(1, sizeof(*symbols));
	int result = symbols ? read_file(symbols, file, err) : XT_FAIL_MEMORY(err);

	fclose(file);
	if (result) {
		xt_error_prefix(err, "%s", path);
		xt_symbols_destroy(symbols);
		return result;
	}
	*out = symbols;
	return 0;
}

void xt_symbols_destroy(struct xt_symbols *symbols)
{
	if (!symbols)
		return;
	free(symbols->all);
	xt_buffer_release(&symbols->names);
	free(symbols);
}

static uint64_t reach_of(const struct xt_symbols *symbols, size_t place)
{
	const struct symbol *symbol = &symbols->all[place];

	if (symbol->size)
		return symbol->size;
	return place + 1 < symbols->count ? MAX_REACH : PAGE_BYTES - symbol->address % PAGE_BYTES;
}

const char *xt_symbols_find(const struct xt_symbols *symbols, uint64_t address, uint64_t *offset)
{
	size_t low = 0;
	size_t high = symbols->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols->all[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;

	const struct symbol *symbol = &symbols->all[low - 1];
	if (address - symbol->address >= reach_of(symbols, low - 1))
		return NULL;
	*offset = address - symbol->address;
	return (const char *)symbols->names.data + symbol->name;
}
