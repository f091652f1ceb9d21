# The JNI library of Scenes.java, without frame pointers: with its unwind tables, and bare.

JNI_INCLUDE := $(patsubst %/bin/javac,%/include,$(realpath $(shell command -v javac)))
JNI_FLAGS := -isystem $(JNI_INCLUDE) -isystem $(JNI_INCLUDE)/linux

ifneq ($(JNI_INCLUDE),)
workloads: $(BUILD)/workloads/libscenes.so $(BUILD)/workloads/libscenes-bare.so $(BUILD)/workloads/jvm-host
$(BUILD)/tidy/tests/workloads/jni/%.ok: C_DIALECT += $(JNI_FLAGS)
endif

$(BUILD)/workloads/libscenes.so: tests/workloads/jni/scenes.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) $(JNI_FLAGS) -g0 -fomit-frame-pointer -shared -fPIC -o $@ $<

$(BUILD)/workloads/libscenes-bare.so: $(BUILD)/workloads/libscenes.so
	objcopy --remove-section .eh_frame --remove-section .eh_frame_hdr $< $@

$(BUILD)/workloads/jvm-host: tests/workloads/jni/host.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) $(JNI_FLAGS) -o $@ $<
