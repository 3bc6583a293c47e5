/* The library that each class loader loads a copy of. It only depends on the real one, in which the
 * JVM then finds the native methods. See Loader.java. */
#include <jni.h>

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved) {
    (void)vm;
    (void)reserved;
    return JNI_VERSION_10;
}
