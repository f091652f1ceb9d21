// Prints "ready", waits for SIGUSR1, and only then loads a JVM and runs BurnCPU in it.
// Usage: jvm-host LIBJVM -Djava.class.path=FOLDER
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char **argv) {
    sigset_t signals;
    int taken;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (argc != 3 || puts("ready") < 0 || fflush(stdout) || sigwait(&signals, &taken))
        return 2;

    void *library = dlopen(argv[1], RTLD_NOW);
    jint (*create)(JavaVM **, void **, void *) = NULL;
    *(void **)&create = library ? dlsym(library, "JNI_CreateJavaVM") : NULL;
    JavaVMOption option = {.optionString = argv[2]};
    JavaVMInitArgs arguments = {.version = JNI_VERSION_1_8, .nOptions = 1, .options = &option};
    JavaVM *jvm;
    JNIEnv *env;
    if (!create || create(&jvm, (void **)&env, &arguments) != JNI_OK)
        return 1;
    jclass burn = (*env)->FindClass(env, "BurnCPU");
    jmethodID entry = (*env)->GetStaticMethodID(env, burn, "main", "([Ljava/lang/String;)V");
    jclass string = (*env)->FindClass(env, "java/lang/String");
    (*env)->CallStaticVoidMethod(env, burn, entry, (*env)->NewObjectArray(env, 0, string, NULL));
    return 0;
}
