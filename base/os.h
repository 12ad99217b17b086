/* What the operating system knows about time, terminals and memory. */
#ifndef SN_BASE_OS_H
#define SN_BASE_OS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Equal in two processes if they are on one host and may use the same cores. */
uint64_t sn_cores_identity(void);

double sn_seconds(void);      /* a clock that never goes back */
double sn_wall_seconds(void); /* since 1970 */

#define SN_CLEAR_TO_END "\033[K" /* of a terminal's line */

/* The width of the terminal that a stream leads to, or 0 if it leads to none that can be drawn on.
 */
int sn_terminal_width(FILE *stream);
bool sn_terminal_has_colour(FILE *stream); /* unless NO_COLOR says no */
bool sn_terminal_has_unicode(void);

/* The default allocator, in the form that sn_ctx_opts takes. It asks for huge pages. */
#define SN_HUGE_PAGE ((int64_t)2 << 20)
void *sn_system_allocate(void *state, size_t bytes, size_t alignment);
void sn_system_deallocate(void *state, void *memory, size_t bytes);

#endif
