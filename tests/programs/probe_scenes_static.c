#include "probe_scenes.c" /* NOLINT(bugprone-suspicious-include) */
