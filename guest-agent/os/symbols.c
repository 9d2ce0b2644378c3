#include "guest-agent/os/symbols.h"

#include <fcntl.h>
#include <gelf.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/os/names.h"

#define PROGRAM_DIRS "{/usr/local/sbin,/usr/local/bin,/usr/sbin,/usr/bin,/sbin,/bin}"
#define LIBRARY_DIRS "{/usr/local,/usr,}/{lib64,lib,lib/*-linux-*}"
#define BARE_NAME XT_WORD_CHARACTERS ".+-"

/* Only a regular file is opened, since merely opening a device can have an effect. */
static int open_elf(struct xt_binary *binary, const char *path, struct xt_error *err)
{
	struct stat status;
	GElf_Ehdr header;

	snprintf(binary->path, sizeof(binary->path), "%s", path);
	if (stat(path, &status))
		return XT_FAIL_ERRNO(err, "probe-no-file", "cannot open %.500s", path);
	if (!S_ISREG(status.st_mode))
		return XT_FAIL(err, EINVAL, "probe-not-elf", "%.500s is not a file", path);
	binary->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (binary->fd < 0)
		return XT_FAIL_ERRNO(err, "probe-no-file", "cannot open %.500s", path);
	elf_version(EV_CURRENT);
	binary->elf = elf_begin(binary->fd, ELF_C_READ, NULL);
	if (!binary->elf || !gelf_getehdr(binary->elf, &header) ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return XT_FAIL(err, EINVAL, "probe-not-elf",
			       "%.500s is not a compiled program or a shared library", path);
	binary->is_native =
		header.e_machine == xt_arch.elf_machine && header.e_ident[EI_CLASS] == ELFCLASS64;
	return 0;
}

bool xt_binary_is_native(const char *path)
{
	struct xt_binary binary = { .fd = -1 };
	struct xt_error unused;
	bool is_native = open_elf(&binary, path, &unused) == 0 && binary.is_native;

	xt_binary_close(&binary);
	return is_native;
}

static bool are_one_file(const char *first, const char *second)
{
	struct stat a;
	struct stat b;

	return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Leaves @path empty if nothing matches. */
static int search(const char *pattern, char path[PATH_MAX], struct xt_error *err)
{
	glob_t found = { 0 };
	int result = 0;

	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && !result; i++) {
		const char *other = found.gl_pathv[i];

		if (!xt_binary_is_native(other))
			continue;
		if (!*path)
			snprintf(path, PATH_MAX, "%s", other);
		else if (!are_one_file(path, other))
			result = XT_FAIL(err, EINVAL, "probe-ambiguous",
					 "that may be %.400s or %.400s; give the whole path", path,
					 other);
	}
	globfree(&found);
	return result;
}

static int find_by_name(const char *name, char path[PATH_MAX], struct xt_error *err)
{
	char pattern[PATH_MAX];

	if (name[strspn(name, BARE_NAME)])
		return XT_FAIL(err, EINVAL, "probe-no-file",
			       "\"%.500s\" is neither a whole path nor a bare name such as libc",
			       name);
	snprintf(pattern, sizeof(pattern), PROGRAM_DIRS "/%.500s", name);
	if (search(pattern, path, err))
		return -EINVAL;
	snprintf(pattern, sizeof(pattern), LIBRARY_DIRS "/{,lib}%.500s{,.so,.so.[0-9]*}", name);
	if (!*path && search(pattern, path, err))
		return -EINVAL;
	if (!*path)
		return XT_FAIL(
			err, ENOENT, "probe-no-file",
			"no program or library in the usual folders is called \"%.500s\"; give the whole path",
			name);
	return 0;
}

static bool find_offset(Elf *elf, uint64_t address, uint64_t *offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
			*offset = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

static void add_symbol(void *context, const struct xt_function *function)
{
	struct xt_binary *binary = context;
	struct xt_symbol symbol = { function->name, 0, function->size, function->is_indirect };

	if (*symbol.name && find_offset(binary->elf, function->address, &symbol.offset))
		binary->oom |= !XT_APPEND(binary->symbols, binary->symbol_count, symbol);
}

static bool is_go_section(const char *name)
{
	return name && (strcmp(name, ".go.buildinfo") == 0 ||
			strcmp(name, ".note.go.buildid") == 0 || strstr(name, ".gopclntab"));
}

static int compare_symbols(const void *first, const void *second)
{
	const struct xt_symbol *a = first;
	const struct xt_symbol *b = second;

	return strcmp(a->name, b->name) ?: XT_COMPARE(a->offset, b->offset);
}

int xt_binary_open(struct xt_binary *binary, const char *name, struct xt_error *err)
{
	char path[PATH_MAX] = "";
	size_t names = 0;
	GElf_Shdr header;

	*binary = (struct xt_binary){ .fd = -1 };
	if ((*name != '/' && find_by_name(name, path, err)) ||
	    open_elf(binary, *path ? path : name, err))
		return -EINVAL;
	elf_getshdrstrndx(binary->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
		if (gelf_getshdr(section, &header))
			binary->is_go |=
				is_go_section(elf_strptr(binary->elf, names, header.sh_name));
	}
	xt_elf_walk_functions(binary->elf, add_symbol, binary);
	binary->symbol_count = xt_array_sort_unique(binary->symbols, binary->symbol_count,
						    sizeof(*binary->symbols), compare_symbols);
	return binary->oom ? XT_FAIL_MEMORY(err) : 0;
}

void xt_binary_close(struct xt_binary *binary)
{
	free(binary->symbols);
	elf_end(binary->elf);
	xt_close(&binary->fd);
	*binary = (struct xt_binary){ .fd = -1 };
}
