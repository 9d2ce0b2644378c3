/*
 * xentrail dump RECORDING | tally: checks that each writer's numbers rise, so that none is there
 * twice. Prints how many events there are, and how many numbers were skipped.
 */
#include <stdint.h>

#include "tests/lab/tools/common.h"

enum {
	MOST_WRITERS = 4096,
};

int main(void)
{
	static uint64_t next_numbers[MOST_WRITERS];
	uint64_t present = 0;
	uint64_t skipped = 0;
	char line[1024];

	while (fgets_unlocked(line, sizeof(line), stdin)) {
		char *at = strstr(line, " writer=");
		if (!at)
			continue;

		unsigned long writer = strtoul(at + strlen(" writer="), &at, 10);
		uint64_t n = strtoull(at + strlen(" n="), NULL, 10);
		if (writer >= MOST_WRITERS || n < next_numbers[writer]) {
			fprintf(stderr, "out of order: %s", line);
			return 1;
		}
		skipped += n - next_numbers[writer];
		next_numbers[writer] = n + 1;
		present++;
	}
	printf("%ju %ju\n", (uintmax_t)present, (uintmax_t)skipped);
	return 0;
}
