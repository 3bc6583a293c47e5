/* For the tests of tool/symbols/, which build programs in many ways and compare with binutils. */
#pragma once

#include "symbols/space.h"

/* Each test gets fresh ones. */
extern struct th_modules *modules;
extern struct th_space *space;

int open_space(void **state);
int close_space(void **state);

#define symbols_test(test) cmocka_unit_test_setup_teardown(test, open_space, close_space)

/* Skips the test unless the shell text succeeds. */
void need_tool(const char *trial, const char *reason);
void need_compiler(void);

void write_text(const char *path, const char *text);

/* Adds this process's own mappings to `space`. */
void map_self(void);

/* A mapping of the whole file, at an address that nothing else has. */
struct th_area area_of(const char *path);

/* Maps the file, and gives its module. */
uint32_t module_of(const char *path);

/* What nm says of a symbol, which must be there. */
struct th_symbol symbol_by_nm(const char *path, const char *name);

/* The symbol's name, or "". */
const char *name_at(uint32_t module, uint64_t address);
