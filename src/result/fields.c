#include "result/fields.h"

#include <stddef.h>

// clang-format off
#define FIGURES(key) {key, MAP, OBJECT, figure, false}
#define OPTIONAL(key, type) {key, ONE, type, NULL, false}
#define REQUIRED(key, type) {key, ONE, type, NULL, true}

static const struct th_field figure[] = {
    REQUIRED("value", AMOUNT_OR_NULL), REQUIRED("source", TEXT), OPTIONAL("unit", TEXT),
    OPTIONAL("coverage", AMOUNT), OPTIONAL("reason", TEXT), OPTIONAL("note", TEXT),
    OPTIONAL("partial", AMOUNT), OPTIONAL("translation_cost", AMOUNT), OPTIONAL("doubt", AMOUNT), {0}};

static const struct th_field column[] = {
    {"values", LIST, AMOUNT_OR_NULL, NULL, true}, REQUIRED("source", TEXT), OPTIONAL("unit", TEXT),
    OPTIONAL("coverage", AMOUNT), OPTIONAL("reason", TEXT), OPTIONAL("note", TEXT),
    {"coverages", LIST, AMOUNT, NULL, false}, {0}};

static const struct th_field spread[] = {
    OPTIONAL("sum", AMOUNT), REQUIRED("min", AMOUNT), REQUIRED("mean", AMOUNT), REQUIRED("max", AMOUNT),
    OPTIONAL("min_rank", WHOLE), OPTIONAL("max_rank", WHOLE), REQUIRED("imbalance", AMOUNT), {0}};

static const struct th_field slowest_rank[] = {
    REQUIRED("rank", WHOLE), OPTIONAL("host", TEXT), REQUIRED("by", TEXT),
    {"time_ns", ONE, OBJECT, spread, true}, {0}};

static const struct th_field one_rank[] = {
    REQUIRED("rank", WHOLE), OPTIONAL("host", TEXT), OPTIONAL("file", TEXT),
    OPTIONAL("wall_ns", AMOUNT), OPTIONAL("regions_ns", AMOUNT), OPTIONAL("exit_status", AMOUNT), {0}};

static const struct th_field rank_run[] = {REQUIRED("from", WHOLE), REQUIRED("to", WHOLE), {0}};

static const struct th_field left_out[] = {
    REQUIRED("file", TEXT), REQUIRED("why", TEXT), OPTIONAL("reason", TEXT), {0}};

static const struct th_field ranks[] = {
    REQUIRED("count", WHOLE), OPTIONAL("hosts", WHOLE), {"calls", ONE, OBJECT, spread, false},
    {"samples", ONE, OBJECT, spread, false}, {"counts", MAP, OBJECT, spread, false},
    {"exclusive", MAP, OBJECT, spread, false}, {"call_ns", MAP, OBJECT, spread, false},
    {"slowest", ONE, OBJECT, slowest_rank, false}, {"each", LIST, OBJECT, one_rank, false},
    {"missing", LIST, OBJECT, rank_run, false}, {"left_out", LIST, OBJECT, left_out, false}, {0}};

#define RANKS {"ranks", ONE, OBJECT, ranks, false}

static const struct th_field job[] = {
    OPTIONAL("rank", WHOLE), OPTIONAL("size", WHOLE), OPTIONAL("launcher", TEXT), OPTIONAL("id", TEXT),
    OPTIONAL("started_at", WHOLE), OPTIONAL("ended_at", WHOLE), OPTIONAL("forked", FLAG), {0}};

static const struct th_field summary[] = {
    OPTIONAL("calls", AMOUNT), OPTIONAL("open", AMOUNT), OPTIONAL("share", AMOUNT),
    OPTIONAL("inclusive_share", AMOUNT), OPTIONAL("tid", AMOUNT), OPTIONAL("merged", AMOUNT),
    FIGURES("counts"), FIGURES("exclusive"), FIGURES("inside"), FIGURES("metrics"), RANKS, {0}};

static const struct th_field size_class[] = {
    REQUIRED("from", WHOLE), REQUIRED("to", WHOLE), REQUIRED("calls", AMOUNT), OPTIONAL("open", AMOUNT),
    OPTIONAL("share", AMOUNT), FIGURES("counts"), FIGURES("metrics"),
    {"call_ns", MAP, AMOUNT, NULL, false}, RANKS, {0}};

static const struct th_field call_histogram[] = {
    {"edges_ns", LIST, AMOUNT, NULL, true}, {"calls", LIST, AMOUNT, NULL, true}, {0}};

static const struct th_field statistics[] = {
    REQUIRED("runs", WHOLE), REQUIRED("min", AMOUNT), REQUIRED("max", AMOUNT), OPTIONAL("q1", AMOUNT),
    OPTIONAL("q3", AMOUNT), OPTIONAL("mad", AMOUNT), OPTIONAL("low", AMOUNT), OPTIONAL("high", AMOUNT),
    OPTIONAL("outliers", WHOLE), OPTIONAL("drift", AMOUNT), {"histogram", LIST, WHOLE, NULL, false},
    {0}};

#define STATISTICS {"statistics", MAP, OBJECT, statistics, false}

static const struct th_field region[] = {
    {"sizes", LIST, OBJECT, size_class, false}, RANKS, STATISTICS,
    {"call_histogram", ONE, OBJECT, call_histogram, false},
    REQUIRED("name", TEXT), REQUIRED("calls", AMOUNT), OPTIONAL("parent", TEXT),
    OPTIONAL("open", AMOUNT), OPTIONAL("share", AMOUNT), OPTIONAL("inclusive_share", AMOUNT),
    FIGURES("counts"), FIGURES("exclusive"), FIGURES("metrics"),
    {"call_ns", MAP, AMOUNT, NULL, false}, {"threads", LIST, OBJECT, summary, false}, {0}};

static const struct th_field series[] = {
    OPTIONAL("start_unix_ns", WHOLE),
    REQUIRED("name", TEXT), OPTIONAL("dropped", AMOUNT), {"time_ns", LIST, AMOUNT, NULL, true},
    {"counts", MAP, OBJECT, column, false}, {"metrics", MAP, OBJECT, column, false}, {0}};

#define SAMPLES REQUIRED("samples", WHOLE), OPTIONAL("plain_samples", WHOLE)
#define ROWS(key, fields) {key, LIST, OBJECT, fields, false}

static const struct th_field label[] = {
    REQUIRED("name", TEXT), OPTIONAL("size_from", WHOLE), OPTIONAL("size_to", WHOLE), {0}};

static const struct th_field timeline_thread[] = {
    REQUIRED("tid", WHOLE), OPTIONAL("name", TEXT), OPTIONAL("dropped", WHOLE),
    OPTIONAL("merged", WHOLE), {"label_index", LIST, WHOLE, NULL, true},
    {"start_ns", LIST, WHOLE, NULL, true}, {"duration_ns", LIST, WHOLE, NULL, true},
    {"open_index", LIST, WHOLE, NULL, false}, {0}};

static const struct th_field timeline_process[] = {
    REQUIRED("pid", WHOLE), OPTIONAL("name", TEXT), OPTIONAL("limit", WHOLE),
    OPTIONAL("under_translation", FLAG), OPTIONAL("end_unseen", FLAG),
    {"threads", LIST, OBJECT, timeline_thread, true}, {0}};

static const struct th_field timeline[] = {
    OPTIONAL("start_unix_ns", WHOLE), {"labels", LIST, OBJECT, label, true},
    {"processes", LIST, OBJECT, timeline_process, true}, {0}};

static const struct th_field module[] = {OPTIONAL("path", TEXT), OPTIONAL("build_id", TEXT), {0}};

static const struct th_field excerpt[] = {
    REQUIRED("file_index", WHOLE), REQUIRED("line", WHOLE), {"text", LIST, TEXT, NULL, true}, {0}};

static const struct th_field instruction[] = {REQUIRED("offset", WHOLE), REQUIRED("text", TEXT), {0}};

static const struct th_field function[] = {
    REQUIRED("name", TEXT), OPTIONAL("module", TEXT), SAMPLES, OPTIONAL("inclusive_samples", WHOLE),
    OPTIONAL("module_index", WHOLE), OPTIONAL("address", TEXT), OPTIONAL("file_index", WHOLE),
    OPTIONAL("line", WHOLE), ROWS("source", excerpt), ROWS("assembly", instruction),
    {"notes", LIST, TEXT, NULL, false}, RANKS, {0}};

static const struct th_field line[] = {
    REQUIRED("function_index", WHOLE), OPTIONAL("file_index", WHOLE), OPTIONAL("line", WHOLE),
    SAMPLES, OPTIONAL("inlined", TEXT), OPTIONAL("caller_index", WHOLE), {0}};

static const struct th_field address[] = {
    REQUIRED("address", TEXT), REQUIRED("line_index", WHOLE), SAMPLES, {0}};

static const struct th_field stacks[] = {
    {"caller_index", LIST, WHOLE_OR_NULL, NULL, true}, {"address_index", LIST, WHOLE, NULL, true},
    {"samples", LIST, WHOLE, NULL, true}, {0}};

static const struct th_field variable[] = {
    REQUIRED("name", TEXT), OPTIONAL("module", TEXT), REQUIRED("samples", WHOLE),
    OPTIONAL("address", TEXT), OPTIONAL("bytes", AMOUNT), {0}};

static const struct th_field profile[] = {
    REQUIRED("event", TEXT), OPTIONAL("source", TEXT), OPTIONAL("unit", TEXT),
    REQUIRED("period", WHOLE), OPTIONAL("attribution", TEXT), OPTIONAL("method", TEXT),
    OPTIONAL("note", TEXT), SAMPLES, OPTIONAL("lost", WHOLE), OPTIONAL("throttled", WHOLE),
    OPTIONAL("cut_stacks", WHOLE), ROWS("modules", module), ROWS("functions", function),
    {"files", LIST, TEXT, NULL, false}, ROWS("lines", line), ROWS("addresses", address),
    {"stacks", ONE, OBJECT, stacks, false}, ROWS("data", variable), {0}};

static const struct th_field comparison[] = {
    REQUIRED("ratio", AMOUNT_OR_NULL), REQUIRED("verdict", TEXT), OPTIONAL("low", AMOUNT_OR_NULL),
    OPTIONAL("high", AMOUNT_OR_NULL), OPTIONAL("confidence", AMOUNT), OPTIONAL("method", TEXT), {0}};

#define SUMMARISED FIGURES("counts"), FIGURES("metrics"), \
    STATISTICS, {"comparison", MAP, OBJECT, comparison, false}
#define ENDING OPTIONAL("exit_status", AMOUNT), OPTIONAL("signal", TEXT)

static const struct th_field benchmark_region[] = {
    REQUIRED("name", TEXT), REQUIRED("calls", AMOUNT), SUMMARISED, {0}};

static const struct th_field jvm_threads[] = {REQUIRED("name", TEXT), FIGURES("counts"), {0}};

static const struct th_field run[] = {
    OPTIONAL("round", WHOLE), OPTIONAL("calls", WHOLE), FIGURES("counts"), ENDING,
    ROWS("regions", benchmark_region), ROWS("jvm", jvm_threads), {0}};

static const struct th_field benchmark[] = {
    {"command", LIST, TEXT, NULL, false}, OPTIONAL("function", TEXT), OPTIONAL("label", TEXT),
    OPTIONAL("parameters", OBJECT), SUMMARISED, ENDING, ROWS("regions", benchmark_region),
    ROWS("runs", run), {0}};

static const struct th_field cache[] = {REQUIRED("bytes", WHOLE), REQUIRED("ways", WHOLE), {0}};
static const struct th_field tlb[] = {REQUIRED("entries", WHOLE), REQUIRED("ways", WHOLE), {0}};

static const struct th_field cache_model[] = {
    REQUIRED("geometry", TEXT), OPTIONAL("line_bytes", WHOLE), OPTIONAL("page_bytes", WHOLE),
    {"l1d", ONE, OBJECT, cache, false}, {"l1i", ONE, OBJECT, cache, false},
    {"l2", ONE, OBJECT, cache, false}, {"llc", ONE, OBJECT, cache, false},
    {"dtlb", ONE, OBJECT, tlb, false}, {"stall_cycles", MAP, AMOUNT, NULL, false}, {0}};

const struct th_field th_result_fields[] = {
    {"job", ONE, OBJECT, job, false}, RANKS,
    {"timeline", ONE, OBJECT, timeline, false}, STATISTICS, ROWS("runs", run),
    ROWS("benchmarks", benchmark), OPTIONAL("conditions", OBJECT), OPTIONAL("interrupted", FLAG),
    {"profile", ONE, OBJECT, profile, false}, {"cache_model", ONE, OBJECT, cache_model, false},
    OPTIONAL("machine", OBJECT), {"command", LIST, TEXT, NULL, false}, OPTIONAL("pid", AMOUNT),
    OPTIONAL("exit_status", AMOUNT), OPTIONAL("signal", TEXT), FIGURES("counts"),
    FIGURES("metrics"), {"regions", LIST, OBJECT, region, false},
    {"regions_total", ONE, OBJECT, summary, false}, {"probe_cost", ONE, OBJECT, summary, false},
    {"series", LIST, OBJECT, series, false}, {"warnings", LIST, TEXT, NULL, false}, {0}};
// clang-format on
