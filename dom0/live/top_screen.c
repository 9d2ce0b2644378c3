#include "dom0/live/top_screen.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dom0/live/top_terminal.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
	ESCAPE = 033,
	DELETE = 0177,
};

bool xt_top_screen_is_possible(void)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

void xt_top_screen_take_keys(struct xt_top_screen *screen)
{
	screen->takes_keys = isatty(STDIN_FILENO);
	xt_terminal_handle_signals();
}

int xt_top_screen_borrow_fd(const struct xt_top_screen *screen)
{
	return screen->takes_keys && xt_terminal_take() ? STDIN_FILENO : -1;
}

/* Take one key from *@text. An arrow becomes the plain key that does the same, and others 0. */
static char take_key(const char **text)
{
	static const char finals[] = "ABCD";
	static const char plain[] = "kj\n\b";
	char key = *(*text)++;

	if (key != ESCAPE || (**text != '[' && **text != 'O'))
		return key;
	*text += 1 + strspn(*text + 1, "0123456789;[");
	if (!**text)
		return 0;

	const char *final = strchr(finals, *(*text)++);
	return (char)(final ? plain[final - finals] : 0);
}

static void obey(struct xt_top_screen *screen, char key)
{
	struct xt_top_view *view = &screen->view;

	if (key == 'q') {
		screen->has_quit = true;
	} else if (key == 'j' || key == 'k') {
		if (screen->sample)
			xt_top_view_move(view, screen->sample, key == 'j');
	} else if (key == '\n' || key == '\r') {
		view->is_open = view->has_choice && !view->is_open;
		view->first_detail = 0;
	} else if (key == ESCAPE || key == DELETE || key == '\b') {
		view->has_choice &= view->is_open;
		view->is_open = false;
	} else {
		xt_top_view_sort(view, key);
	}
}

static bool read_keys(struct xt_top_screen *screen)
{
	char keys[256] = "";

	if (xt_top_screen_borrow_fd(screen) < 0 || read(STDIN_FILENO, keys, sizeof(keys) - 1) <= 0)
		return false;
	for (const char *next = keys; *next;)
		obey(screen, take_key(&next));
	return true;
}

int xt_top_screen_update(struct xt_top_screen *screen, const struct xt_top_sample *sample,
			 struct xt_error *err)
{
	struct winsize size = { 0 };

	screen->sample = sample ?: screen->sample;

	bool has_keys = read_keys(screen);
	bool needs_redraw = xt_terminal_needs_redraw();
	if (!screen->sample || screen->has_quit || !(sample || has_keys || needs_redraw))
		return 0;
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	/* The cursor needs the last line. */
	screen->view.max_lines = size.ws_row > 1 ? size.ws_row - 1U : 0;
	screen->view.max_width = size.ws_col;
	screen->view.has_keys = screen->takes_keys;
	fputs(CLEAR_SCREEN, stdout);

	int result = xt_top_print(screen->sample, XT_FORM_TEXT, &screen->view, err);
	fflush(stdout);
	return result;
}
