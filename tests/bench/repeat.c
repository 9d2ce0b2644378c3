/* bench-repeat TIMES <CAPTURE >LONGER: a capture again and again, each time later than the last. */
#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/xentrace/record.h"

static void add_to_time(uint32_t *halves, uint64_t cycles)
{
	uint64_t tsc = (halves[0] | (uint64_t)halves[1] << 32) + cycles;

	halves[0] = (uint32_t)tsc;
	halves[1] = tsc >> 32;
}

static uint64_t measure_cycles(const uint32_t *record, const uint32_t *end)
{
	uint64_t earliest_tsc = UINT64_MAX;
	uint64_t latest_tsc = 0;

	for (; record < end; record += xt_header_total_words(record[0])) {
		if (xt_header_total_words(record[0]) > end - record)
			errx(EXIT_FAILURE, "the capture is cut short");
		if (record[0] & XT_HEADER_HAS_TSC) {
			earliest_tsc = xt_min(earliest_tsc, xt_record_tsc(record));
			latest_tsc = xt_max(latest_tsc, xt_record_tsc(record));
		}
	}
	return latest_tsc - earliest_tsc;
}

static void delay(uint32_t *record, const uint32_t *end, uint64_t cycles)
{
	for (; record < end; record += xt_header_total_words(record[0])) {
		struct xt_loss loss;

		if (xt_loss_decode(record, &loss)) {
			loss.first_tsc += cycles;
			xt_loss_encode(record, &loss);
		}
		if (record[0] & XT_HEADER_HAS_TSC)
			add_to_time(record + 1, cycles);
	}
}

int main(int argc, char **argv)
{
	struct stat capture;

	if (argc != 2 || fstat(STDIN_FILENO, &capture))
		errx(2, "usage: bench-repeat TIMES <CAPTURE >LONGER");

	uint32_t *words = malloc(capture.st_size);
	if (!words || xt_pread_all(STDIN_FILENO, words, capture.st_size, 0))
		err(EXIT_FAILURE, "cannot read the capture");

	const uint32_t *end = words + capture.st_size / sizeof(*words);
	uint64_t cycles = measure_cycles(words, end) + 1;
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		if (xt_write_all(STDOUT_FILENO, words, capture.st_size))
			err(EXIT_FAILURE, "cannot write");
		delay(words, end, cycles);
	}
	free(words);
	return EXIT_SUCCESS;
}
