/* The drop-in xentrace: the collector alone. */
#include "dom0/cli/commands.h"
#include "dom0/ringd/owner.h"

int main(int argc, char **argv)
{
	struct xt_console console;

	if (xt_owner_is_called(argv))
		return xt_owner_main();
	xt_console_init(&console, "xentrace");
	return xt_console_finish(&console, xt_command_xentrace(argc, argv, &console));
}
