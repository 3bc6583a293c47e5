/* What both ways in need of a control segment. */
#pragma once

#include "translator.h"

/* Fewer than `most` under a tight limit on address space. */
size_t th_control_context_limit(size_t most);
size_t th_control_tree_nodes(void);
size_t th_control_pmu_pages(void);

void th_control_set_up(struct tr_control *control, size_t context_limit,
                       const struct tr_settings *settings);

/* The cause and the remedy, for the process with this name. */
const char *th_loss_words(enum tr_loss loss, const char *name, pid_t id);

/* The same for those of a command's processes that have gone native, or NULL if none has. */
const char *th_control_loss_words(const struct tr_control *control);
