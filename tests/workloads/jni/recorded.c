// The native methods of Recorded.java.
#include <jni.h>

JNIEXPORT void Java_Recorded_nativeSpin(JNIEnv *java, jclass recorded, jlong turns);
JNIEXPORT void Java_Recorded_nativeCallBack(JNIEnv *java, jclass recorded, jlong turns);
JNIEXPORT void Java_Recorded_compiledWrapper(JNIEnv *java, jclass recorded, jlong turns);

void Java_Recorded_nativeSpin(JNIEnv *java, jclass recorded, jlong turns) {
    (void)java, (void)recorded;
    for (volatile jlong left = turns; left > 0;)
        left--;
}

void Java_Recorded_compiledWrapper(JNIEnv *java, jclass recorded, jlong turns) {
    Java_Recorded_nativeSpin(java, recorded, turns);
}

void Java_Recorded_nativeCallBack(JNIEnv *java, jclass recorded, jlong turns) {
    static jmethodID callback;
    if (!callback)
        callback = (*java)->GetStaticMethodID(java, recorded, "interpretedCallback", "(J)V");
    (*java)->CallStaticVoidMethod(java, recorded, callback, turns);
}
