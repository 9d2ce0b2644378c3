/* Any bytes as an ELF file or a System.map, in which some addresses are then looked up. */
#include <unistd.h>

#include "dom0/analysis/symbols.h"
#include "tests/fuzz/support/checks.h"

static void look_up(const struct xt_symbols *symbols, uint64_t address)
{
	uint64_t offset;
	const char *name = xt_symbols_find(symbols, address, &offset);

	if (!name)
		return;
	assert(strlen(name) && offset <= address);
	assert(xt_symbols_find(symbols, address - offset, &offset) == name && offset == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The seeds have symbols just after these. */
	static const uint64_t starts[] = { 0, 0x401000, 0xffffffff81000000, UINT64_MAX - 0xff };
	struct memory_file file = create_memory_file(data, size);
	struct xt_symbols *symbols = NULL;
	struct xt_error err = { 0 };

	if (xt_symbols_load(file.path, &symbols, &err)) {
		check_error(&err);
	} else {
		for (size_t i = 0; i < XT_COUNT(starts); i++)
			for (uint64_t step = 0; step <= 0xff; step += 5)
				look_up(symbols, starts[i] + step);
	}
	xt_symbols_destroy(symbols);
	close(file.fd);
	return 0;
}
