#include "dom0/cli/saving.h"

#include "formats/base/units.h"

int xt_saving_apply(struct xt_saving *saving, int key, const char *value, struct xt_error *err)
{
	switch (key) {
	case 'z':
		saving->output.compress = true;
		return 0;
	case XT_KEY_NO_DESCRIBE:
		saving->describe = false;
		return 0;
	case XT_KEY_SAVE_BY_FORCE:
		saving->output.force = true;
		return 0;
	case 'r':
		return xt_parse_size(value, XT_MIB, &saving->output.reserve_bytes, err);
	default:
		return xt_arguments_take_file(&saving->path, value, err);
	}
}

int xt_saving_open(const struct xt_saving *saving, const char *input, struct xt_output *output,
		   struct xt_error *err)
{
	output->options = saving->output;
	output->options.compress |= xt_target_is_named_compressed(saving->path);
	return xt_output_open(output, saving->path, input, err);
}
