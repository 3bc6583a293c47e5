#include "pages.h"

static struct buffer sorted;

static struct page *end_of_all(void) {
    return (struct page *)sorted.start + sorted.used / sizeof(struct page);
}

static struct page *first_from(uint64_t address) {
    struct page *low = (struct page *)sorted.start, *high = end_of_all();
    while (low < high) {
        struct page *middle = low + (high - low) / 2;
        if (middle->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct page *page_find(uint64_t address) {
    address = real_address(address);
    struct page *page = first_from(page_start(address));
    return page < end_of_all() && page->address == page_start(address) ? page : NULL;
}

struct page *page_get(uint64_t address) {
    address = real_address(address);
    struct page *page = page_find(address);
    if (page || !buffer_reserve(&sorted, sizeof *page))
        return page;
    for (page = buffer_take(&sorted, sizeof *page);
         page > (struct page *)sorted.start && page[-1].address > address; page--)
        page[0] = page[-1];
    *page = (struct page){.address = page_start(address)};
    return page;
}

struct pages pages_in(struct tr_range range) {
    struct page *first = first_from(page_start(range.start));
    return (struct pages){first, range.start < range.end ? first_from(range.end) : first};
}

void pages_remove(struct pages pages) {
    if (pages.first == pages.end)
        return;
    while (pages.end < end_of_all())
        *pages.first++ = *pages.end++;
    sorted.used = (size_t)((char *)pages.first - sorted.start);
}
