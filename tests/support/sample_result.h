/* A small result with every section. */
#pragma once

static const char sample_result[] =
    "{\n"
    "\"tallyho\": 1, \"command\": [\"./solver\", \"it's\"], \"exit_status\": 3,\n"
    "\"counts\": {\n"
    "  \"instructions\": {\"value\": 9007199254740993, \"source\": \"hardware\"},\n"
    "  \"cycles\": {\"value\": 1200, \"source\": \"hardware\", \"coverage\": 0.999},\n"
    "  \"loads\": {\"value\": null, \"source\": \"unavailable\", \"reason\": \"no, {sorry}\"},\n"
    "  \"wall-time\": {\"value\": 12345678, \"source\": \"clock\", \"unit\": \"ns\"},\n"
    "  \"max-rss\": {\"value\": 3145728, \"source\": \"kernel\", \"unit\": \"bytes\"}},\n"
    "\"metrics\": {\"ipc\": {\"value\": 1.5, \"source\": \"hardware\"}},\n"
    "\"regions\": [\n"
    "  {\"name\": \"solve\", \"calls\": 1000, \"share\": 0.25, \"inclusive_share\": 1.0,\n"
    "   \"counts\": {\"wall-time\": {\"value\": 4000, \"source\": \"clock\", \"unit\": \"ns\"}},\n"
    "   \"call_ns\": {\"min\": 1, \"p50\": 2, \"p99\": 30, \"max\": 999},\n"
    "   \"threads\": [{\"tid\": 7, \"calls\": 1000}]},\n"
    "  {\"name\": \"d\\u00e9j\xc3\xa0\", \"parent\": \"solve\", \"calls\": 2,\n"
    "   \"counts\": {\"flops\": {\"value\": 6000000, \"source\": \"declared\"}},\n"
    "   \"metrics\": {\"gflops\":\n"
    "     {\"value\": 2.0, \"source\": \"declared\", \"unit\": \"GFLOP/s\"}}}],\n"
    "\"regions_total\": {\"calls\": 1002, \"share\": 1.0},\n"
    "\"series\": [{\"name\": \"loop\", \"dropped\": 5, \"time_ns\": [1000, 2000], \"counts\": {\n"
    "  \"cycles\": {\"source\": \"hardware\", \"values\": [10, null], \"coverages\": [0.5, "
    "0]}}}],\n"
    "\"warnings\": [\"take care\"], \"later\": {\"is\": [true, false, -1e-3]}\n"
    "}";
