/* The screen of `top` on a terminal: what its keys do, and when it is drawn. */
#pragma once

#include "dom0/render/top.h"

/* Start it zeroed. */
struct xt_top_screen {
	bool takes_keys;
	bool has_quit;
	struct xt_top_view view;
	const struct xt_top_sample *sample; /* the last; NULL before the first */
};

/* Whether stdout is a terminal that can be cleared. */
bool xt_top_screen_is_possible(void);

/* From now on. The caller ends with xt_terminal_restore(). */
void xt_top_screen_take_keys(struct xt_top_screen *screen);

/* Before each wait: the descriptor on which keys come, or -1 while the terminal is not ours. */
int xt_top_screen_borrow_fd(const struct xt_top_screen *screen);

/* After each wait: obey the keys, and draw if need be. @sample is NULL unless a period has ended.
 */
int xt_top_screen_update(struct xt_top_screen *screen, const struct xt_top_sample *sample,
			 struct xt_error *err);
