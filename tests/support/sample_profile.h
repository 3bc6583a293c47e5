/* A saved profile for tests to read. */
#pragma once

/* A call from a line that was inlined from a header, and names that other formats could trip on. */
static const char sample_profile[] =
    "{\"tallyho\": 1, \"command\": [\"a\\nb\"], \"profile\": {\"event\": \"cpu-time\", \"unit\": "
    "\"ns\","
    "\"period\": 1000000, \"samples\": 100, \"files\": [\"/src/a.c\", \"/src/b.h\"],"
    "\"modules\": [{\"path\": \"/lib/libx.so.1\"}, {\"path\": \"/bin/app\", \"build_id\": "
    "\"abcd\"}],"
    "\"functions\": ["
    "{\"name\": \"(2) f<[u8; 4]>\", \"samples\": 50, \"module_index\": 0},"
    "{\"name\": \"top\", \"samples\": 30, \"module_index\": 1, \"file_index\": 0, \"line\": 5},"
    "{\"name\": \" two\\nlines 7\", \"samples\": 20, \"module_index\": 0}],"
    "\"lines\": [{\"function_index\": 0, \"samples\": 50},"
    "{\"function_index\": 1, \"file_index\": 0, \"line\": 7, \"samples\": 12},"
    "{\"function_index\": 1, \"file_index\": 1, \"line\": 3, \"samples\": 18, \"inlined\": \"in\","
    "\"caller_index\": 1}],"
    "\"addresses\": [{\"address\": \"0x10\", \"line_index\": 0, \"samples\": 50},"
    "{\"address\": \"0x20\", \"line_index\": 1, \"samples\": 12},"
    "{\"address\": \"0x30\", \"line_index\": 2, \"samples\": 18}],"
    "\"stacks\": {\"caller_index\": [null, 0], \"address_index\": [2, 0], \"samples\": [18, 50]}}}";
