#include "merge/roofline.h"

#include "merge/common_fields.h"
#include "result/document.h"

static double number_in(const json_t *facts, const char *key) {
    return json_number_value(json_object_get(facts, key));
}

void th_roofline_add(struct th_roofline_sum *sum, const json_t *facts, double time) {
    static const char *const words[] = {"precision", "verdict", "level", "level_from", NULL};
    if (!facts)
        return;
    th_keep_common(&sum->words, facts, words);
    sum->time += time;
    sum->cores += time * number_in(facts, "cores");
    sum->gb_per_second += time * number_in(facts, "gb_per_second");
    sum->largest_call_bytes = MAX(sum->largest_call_bytes, number_in(facts, "largest_call_bytes"));
}

static void set_verdict(const struct th_roofline_sum *sum, json_t *facts) {
    json_object_update(facts, sum->words);
    json_object_set_new(facts, "largest_call_bytes",
                        th_json_long_amount((long double)sum->largest_call_bytes));
    json_object_set_new(facts, "gb_per_second", json_real(sum->gb_per_second / sum->time));
}

void th_roofline_set(const struct th_roofline_sum *sum, json_t *row) {
    json_t *metrics = json_object_get(row, "metrics");
    bool has_peak = json_object_get(metrics, "percent-of-peak") && sum->time > 0;
    bool has_verdict = has_peak && json_object_get(sum->words, "verdict") &&
                       json_object_get(sum->words, "level") && json_object_get(metrics, "ridge");
    if (!has_verdict)
        json_object_del(metrics, "ridge");
    if (!has_peak) {
        if (!json_object_get(json_object_get(metrics, "percent-of-peak"), "reason"))
            json_object_del(metrics, "percent-of-peak");
        json_object_del(metrics, "peak-gflops");
        return;
    }
    const char *precision = th_json_get_text(sum->words, "precision");
    json_t *facts = json_pack("{s:s, s:f}", "precision", *precision ? precision : "mixed", "cores",
                              sum->cores / sum->time);
    if (has_verdict)
        set_verdict(sum, facts);
    json_object_set_new(row, "roofline", facts);
}
