// Regions in the places that only C++ has.
#include <stdexcept>
#include <string>
#include <tallyho.h>

namespace {

struct Global {
    Global() noexcept {
        TALLYHO_SCOPE("constructor");
    }
    ~Global() {
        TALLYHO_SCOPE("destructor");
    }
} global;

template <typename Number> Number twice(Number number) {
    TALLYHO_SCOPE(sizeof number == 1 ? "twice<char>" : "twice<wide>");
    return static_cast<Number>(number + number);
}

void descend(int depth) {
    TALLYHO_SCOPE("thrower");
    if (depth == 0)
        throw std::runtime_error("bottom");
    descend(depth - 1);
}

} // namespace

inline void named(const std::string &name) {
    TALLYHO_SCOPE((name + "!").c_str()); // the text is gone before the region ends
}

int main() try {
    for (int i = 0; i < 3; i++) {
        try {
            descend(4);
        } catch (const std::runtime_error &) {
            TALLYHO_SCOPE("handler");
        }
    }
    named("one");
    named("two");
    [] { TALLYHO_SCOPE("lambda"); }();
    return twice('\0') + twice(0) + static_cast<int>(twice(0.0));
} catch (...) {
    return 1;
}
