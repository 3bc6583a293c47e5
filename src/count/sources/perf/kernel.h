/* Our whole boundary with perf_event. Tests put a simulated PMU behind it. */
#pragma once

#include "base/common.h"

#include <linux/perf_event.h>
#include <sys/types.h>

/* Returns a descriptor or -errno. */
int th_perf_open(struct perf_event_attr *attributes, pid_t task, int leader);

/* The same for one that samples, and only while the task is on `cpu`, unless that is -1. */
int th_perf_open_sampling(struct perf_event_attr *attributes, pid_t task, int cpu);

/* Returns the bytes read or -errno. */
ssize_t th_perf_read(int descriptor, void *buffer, size_t size);

int th_perf_enable(int descriptor, bool enabled);

/* A number that no other counter has, or 0 if the descriptor is not a counter's. */
uint64_t th_perf_id(int descriptor);

void th_perf_close(int descriptor);

/* NULL when the page cannot be mapped, for instance past the limit on locked memory. */
const struct perf_event_mmap_page *th_perf_map(int descriptor);
void th_perf_unmap(const struct perf_event_mmap_page *page);

/* The page, and after it a ring of `bytes`. NULL, with errno, when they cannot be mapped. */
struct perf_event_mmap_page *th_perf_map_ring(int descriptor, size_t bytes);
void th_perf_unmap_ring(struct perf_event_mmap_page *page, size_t bytes);

/* Sends an event's records to the ring of `owner`, which is on the same CPU. */
int th_perf_share_ring(int descriptor, int owner);
