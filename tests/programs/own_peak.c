/* Shows its status, whose VmHWM is its peak memory since exec. It uses little itself. */
#include <fcntl.h>
#include <unistd.h>

int main(void) {
    char text[4096];
    ssize_t length = read(open("/proc/self/status", O_RDONLY | O_CLOEXEC), text, sizeof text);
    return length > 0 && write(STDOUT_FILENO, text, (size_t)length) == length ? 0 : 1;
}
